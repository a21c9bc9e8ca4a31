"""Evidence around an incident, and record sessions."""

import ast
import json
import os
import re
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress

import pytest

from ebph.model.calls import code_of
from ebph.recording.reader import Recording
from ebph.recording.signatures import SIGNATURES
from ebph.recording.timeline import timeline
from ebph.replay.strace.lines import LINE
from tests.harness import (
    BIN,
    HOME,
    assert_one_line,
    at_pause,
    built,
    finish,
    go_on,
    new_cgroup,
    run,
    running,
    wait_for,
)

WRITE_TWICE = "[20", 1, 1, "]"


@contextmanager
def recording(daemon, path, *options):
    """The command at work. Afterwards it has the `result` that it printed."""
    command = BIN / "ebph-admin", "--root", daemon.root, "--json", "record", "-o", path, *options
    with running(*command, stderr=subprocess.PIPE) as recorder:
        assert b"recording" in recorder.stderr.readline()
        yield recorder
        recorder.send_signal(signal.SIGINT)
        recorder.result = json.loads(recorder.stdout.read())
    assert path.stat().st_mode & 0o777 == 0o600


def bytes_in(folder):
    """The size of a folder's files, which the daemon may be deleting."""
    total = 0
    for path in folder.iterdir():
        with suppress(FileNotFoundError):
            total += path.stat().st_size
    return total


def calls_in(path):
    return list(timeline(Recording.open(path)))


def split_arguments(text):
    """At the commas that are outside brackets and strings."""
    parts, depth = [""], 0
    for token in re.findall(r'"(?:[^"\\]|\\.)*"|/\*.*?\*/|.', text):
        depth += (token in "([{") - (token in ")]}")
        parts += [""] if token == "," and not depth else []
        parts[-1] += "" if (token == "," and not depth) or token.startswith("/*") else token
    return [part.strip() for part in parts]


def strace_number(text):
    return sum(int(each, 8 if re.fullmatch(r"0\d+", each) else 0) for each in text.split("|"))


def strace_value(argument, text):
    if argument.wire.name in ("STRING", "VECTOR", "PAIR"):
        return ast.literal_eval(text)
    if argument.name == "address":
        if internet := re.search(r'sin_port=(".*?"), sin_addr=(".*?")', text):
            port, host = (ast.literal_eval(f"b{each}") for each in internet.groups())
            return f"{socket.inet_ntoa(host)}:{int.from_bytes(port)}"
        local = re.search(r'sun_path="(.*?)"', text)
        return local and f"unix:{local[1]}"
    return strace_number(re.sub(r"^\{?flags=([^,]*).*", r"\1", text).replace("NULL", "0"))


def straced_calls(folder):
    """By thread, the calls that are recorded: name, arguments and result."""
    threads = {}
    for path in folder.glob("trace.*"):
        calls = threads[int(path.suffix[1:])] = []
        for line in path.read_text().splitlines():
            name = LINE.match(line)[2]
            if name == "???":  # the thread was killed as it entered a call, which never ran
                continue
            if name and (name.startswith("exit") or code_of(name) in SIGNATURES):
                words, result = re.fullmatch(r"\w+\((.*)\) += (.*)", line).groups()
                words, result = split_arguments(words), result.split()
                if name.startswith("exit"):
                    calls.append((name, {"status": int(words[0])}, None))
                    continue
                if name == "clone":  # which strace lists in another order
                    words = words[1:]
                given = zip(SIGNATURES[code_of(name)].arguments, words, strict=False)
                values = {each.name: strace_value(each, word) for each, word in given if each.wire}
                calls.append((name, values, result[1] if result[1:] else int(result[0], 0)))
    return threads


SCRIPT = """
cd {folder}; mkdir -m 750 a; echo secret > a/f; ln a/f a/g; ln -s f a/h; chmod 600 a/f
mv a/g 'a/b c'
tar cf - a | cat > t.tar; truncate -s 5 t.tar; find a -name 'f*'; mkfifo p; rm -r a; kill -0 $$
./missing one 'two words'; setpriv --reuid 65534 --regid 65534 --clear-groups true
{crowd} 2 </dev/null; exec 3<>/dev/tcp/127.0.0.1/{port}; exit 7
"""


def test_a_recording_agrees_with_strace(either, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port, output = listener.getsockname()[1], tmp_path / "recording"
        script = SCRIPT.format(folder=tmp_path, port=port, crowd=built("crowd"))
        tracing = "strace", "-ff", "-X", "raw", "-s", 4096, "-o", tmp_path / "trace"
        with recording(either, output, "--under", os.getpid()) as recorder:
            run(
                *tracing, "bash", "-c", script, check=False, env={"PATH": "/usr/bin", "KEY": "hush"}
            )
    assert (recorder.result["lost"], recorder.result["ending"]) == (0, "stopped")
    recorded, names = calls_in(output), set()
    for tid, expected in straced_calls(tmp_path).items():
        own = [call for call in recorded if call["tid"] == tid and call["call"] != "ended"]
        if expected[:1] and expected[0][1].get("path") == "/usr/bin/bash":  # strace's until then
            own = own[[call["call"] for call in own].index("execve") :]
        assert len(own) == len(expected)
        for call, (name, values, result) in zip(own, expected, strict=True):
            seen = {field: call["arguments"][field] for field in values}
            assert (call["call"], seen, call["error"] or call["result"]) == (name, values, result)
            names.add(name)
    assert len(names) >= 25
    assert not re.search(b"secret\n|hush", output.read_bytes())


def test_an_incident_names_the_file_the_port_and_the_shell(daemon, program, tmp_path):
    bash = program("bash")
    daemon.train(bash, "-c", ":")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        script = f"echo >{tmp_path}/$'new\\e'; exec 3<>/dev/tcp/127.0.0.1/{port}; /bin/sh -c id; :"
        run(bash, "-c", script)
    [row] = daemon.incidents(bash)
    evidence = json.loads(daemon.admin("incident", row["id"], "--json").stdout)["evidence"]
    summary = evidence["summary"]
    assert (summary["changed"], summary["addresses"][:1]) == (
        [f"{tmp_path}/new\x1b"],
        [f"127.0.0.1:{port}"],
    )
    assert summary["programs"] == ["/bin/sh -c id", "/usr/bin/id"]
    assert (evidence["lost"], evidence["notes"]) == (0, [])
    assert evidence["calls"][0]["call"] == daemon.events("anomaly", bash)[0]["sequence"][-1]
    shown = daemon.admin("incident", row["id"]).stdout
    opening = f'openat(AT_FDCWD, "{tmp_path}/new\\x1b", O_WRONLY|O_CREAT|O_TRUNC, 0666) = 3'
    assert shown.index(f"Addresses contacted:\n  127.0.0.1:{port}") < shown.index(opening)
    assert {os.stat(file).st_mode & 0o777 for file in evidence["files"]} == {0o600}
    assert any(opening in run(BIN / "ebph-admin", "show", it).stdout for it in evidence["files"])


def test_evidence_has_bounds_and_can_be_turned_off(daemon, play):
    def evidence():
        return daemon.ask("incident", id=daemon.incidents(play)[-1]["id"])["evidence"]

    daemon.train(play, *WRITE_TWICE, ".", *WRITE_TWICE, then="lock")
    daemon.set(evidence_kib=1)
    run(play, *WRITE_TWICE, 110, "[1000", 1, "]")
    assert evidence()["notes"] == ["The recording ended at its size limit."]
    assert 100 < len(evidence()["calls"]) < 200

    daemon.set(evidence_kib=256, evidence_time="1s")
    with running(play, *WRITE_TWICE, 110, ".", *WRITE_TWICE) as process:
        at_pause(process)
        wait_for(lambda: evidence()["notes"] == ["The recording ended at its time limit."])
        finish(process)
    assert [call["call"] for call in evidence()["calls"]] == ["getppid", "write"]

    daemon.set(evidence_kib=600, evidence_time="1m", evidence_budget_mib=1, event_burst=10**6)
    for _ in range(2):
        run(play, *WRITE_TWICE, 110, "[90000", 1, "]")
    wait_for(lambda: daemon.counter("evidence_dropped"))
    wait_for(lambda: bytes_in(daemon.paths.evidence) < 1 << 20)

    daemon.set(evidence=False)
    run(play, 110)
    assert evidence() is None


def test_a_scope_has_running_processes_from_their_next_call(daemon, play, tmp_path):
    words = *WRITE_TWICE, ".", "[5", 3, "]", "{", "i6", "}"
    run(play, *words)  # so that those calls are on the straight path
    with new_cgroup() as [cgroup]:
        for scope in ("--under", "--cgroup", "--all"):
            with running(play, *words) as inside, running(play, *words) as outside:
                at_pause(inside)
                at_pause(outside)
                target = {"--under": [inside.pid], "--cgroup": [cgroup], "--all": []}[scope]
                with recording(daemon, tmp_path / "file", scope, *target) as recorder:
                    (cgroup / "cgroup.procs").write_text(str(inside.pid))
                    finish(inside)
                    finish(outside)
            calls = calls_in(tmp_path / "file")
            own = [call["call"] for call in calls if call["pid"] == inside.pid]
            assert own == ["read", *["close"] * 5, "fork", "exit_group"]
            assert (outside.pid in {call["pid"] for call in calls}) == (scope == "--all")
            assert not {recorder.pid, os.getpid()} & {call["pid"] for call in calls}
            assert len(calls) == 10 or scope == "--all"


def test_every_call_is_all_that_replay_needs(daemon, play, tmp_path):
    usual = [39, "(", 110, ")", "{", 104, "}", *[39, 110] * 20]
    unusual = [39, 107, "(", 108, "(", 39, ")", ")", 39, "{", *[39, 110] * 70, 107, "}", 110]
    daemon.set(detectors="combined")
    key = daemon.train(play, *usual, then="lock")["key"]
    daemon.ask("save")
    with recording(daemon, tmp_path / "file", "--under", os.getpid(), "--every-call"):
        run(play, *unusual)
    options = "-p", daemon.paths.profiles / key, "--detector=combined", "--program=play", "--json"
    rows = json.loads(run(BIN / "ebph-replay", "check", tmp_path / "file", *options).stdout)
    offline, live = (
        sorted([each[name] for name in ("pid", "sequence", "lfc", "score")] for each in found)
        for found in (rows, daemon.events("anomaly", play))
    )
    assert offline == live != []


def test_a_gap_is_marked_with_its_size_and_anomalies_still_arrive(daemon, program, tmp_path):
    flood, other, count = program("flood"), program("play"), 3000
    daemon.train(other, 39)
    with running(flood, count) as process:
        at_pause(process)
        with recording(daemon, tmp_path / "file", "--under", process.pid) as recorder:
            assert_one_line(
                daemon.admin("record", "--all", "-o/dev/null", check=False), 1, "already"
            )
            with daemon.stalled():
                go_on(process)
                at_pause(process)
                run(other, 110)
            assert len(daemon.events("anomaly", other)) == 1
    calls = calls_in(tmp_path / "file")
    gaps = sum(call["result"] for call in calls if call["call"] == "gap")
    kept = sum(call["call"] != "gap" for call in calls)
    assert (gaps, kept) == (recorder.result["lost"], recorder.result["calls"])
    assert gaps > 0
    assert gaps + kept == count + 2


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        (["--under", 2**22 + 1, "-o/dev/null"], 2, "no running process"),
        (["--cgroup", HOME, "-o/dev/null"], 2, "not a cgroup"),
        (["--all", "-o", "/no/such/folder"], 1, "cannot write"),
    ],
    ids=["pid", "cgroup", "file"],
)
def test_bad_input(daemon, options, status, cause):
    assert_one_line(daemon.admin("record", *options, check=False), status, cause)
    result = daemon.admin("record", "--all", "--seconds", 0.1, "-o/dev/null")
    assert result.stdout.endswith("(time limit)\n")

"""Drives a checkout's daemon and commands, and describes all the JSON and metrics that come out."""

import json
import os
import re
import select
import socket
import sys
from collections import defaultdict
from contextlib import contextmanager

from tests.harness import PATIENCE, running, wait_for
from tests.released.facts import shape
from tests.released.stage import GETUID, LONG_TRAINING, RARE, SOCKET, USUAL, has_baselines, staged

_PTRACE, _CHROOT = 101, 161
# Linux lets 335 and 336 past the filter that makes play's calls harmless.
_EVERY_CALL = [*range(335), *range(424, 453)]
_TALK_TO_SELF = """import socket, sys
server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
server.bind(sys.argv[1]); server.listen(); client.connect(sys.argv[1])
open(sys.argv[1] + ".log", "w")"""


def _parsed(text):
    """Parse JSON. A refused exec gets the name that it has on a host with BPF LSM."""
    return json.loads(text.replace("kill_at_exec", "refuse_exec"))


class Recorder:
    """Makes requests and runs commands, and keeps each answer under its subject."""

    def __init__(self, stage):
        self.daemon = stage.daemon
        self.replies, self.outputs = defaultdict(list), defaultdict(list)

    @contextmanager
    def connection(self, command, subject=None, **arguments):
        """The reply to a request, read without `ebph.client`, and the stream that follows it."""
        request = json.dumps({"version": 1, "command": command, **arguments}, default=str)
        folder = os.open(self.daemon.root / "var/run", os.O_PATH)  # its path may be too long
        with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as stream:
            connection.settimeout(PATIENCE)
            connection.connect(f"/proc/self/fd/{folder}/ebph.sock")
            os.close(folder)
            connection.sendall(request.encode() + b"\n")
            reply = _parsed(stream.readline().decode())
            assert reply["ok"] == (subject != "failure"), f"{request}: {reply}"
            self.replies[subject or command].append(reply)
            yield reply.get("result"), stream

    def ask(self, command, subject=None, **arguments):
        """The result of a request."""
        with self.connection(command, subject, **arguments) as (result, _):
            return result

    def run(self, command, *arguments, subject=None):
        """Run a command, such as `ebph-admin show`, with `--json`."""
        name, *words = command.split()
        result = self.daemon.command(name, "--json", *words, *arguments)
        self.outputs[subject or command].append(_parsed(result.stdout))

    @contextmanager
    def meanwhile(self, command, *arguments):
        """Run a command with `--json` during the block. What it prints is read after that."""
        name, *words = command.split()
        program = self.daemon.bin / name, "--root", self.daemon.root, "--json"
        with running(*program, *words, *arguments) as process:
            yield process
            self.outputs[command].append(json.load(process.stdout))

    def both(self, command, *words, **arguments):
        """Make a request, and run the subcommand of ebph-admin that has its name."""
        self.run(f"ebph-admin {command}", *words)
        return self.ask(command, **arguments)


def _profile_commands(stage, recorder):
    asked, told = stage.program("asked"), stage.program("told")
    stage.daemon.set(log_sequences=True)
    stage.run(asked, *USUAL)
    stage.run(told, *USUAL)
    recorder.run("ebph-admin log-sequences", 0)
    for command in ("normalize", "inspect", "sensitize", "lock", "unlock"):
        recorder.both(command, told, path=asked)
    recorder.ask("response", "response of a profile", mode="off", path=asked)
    recorder.run("ebph-admin response", "off", told, subject="ebph-admin response PATH")
    recorder.both("response", "off", mode="off")
    recorder.both("set", "normal_wait", "1w", name="normal_wait", value="1w")
    for command in ("tolerize", "reset", "delete"):
        recorder.both(command, told, path=asked)
    for command in ("off", "on", "save", "reload"):
        recorder.both(command)


def _portable_profiles(stage, recorder):
    first, second, bundle = stage.program("first"), stage.program("second"), stage.folder / "bundle"
    stage.train(first, *USUAL, then="normalize")
    stage.train(second, GETUID, then="normalize")
    recorder.both("export", first, "-o", bundle, path=first)
    recorder.ask("export", all=True)
    recorder.run("ebph-admin diff", bundle, second)
    recorder.run("ebph-admin merge", bundle, bundle, "-o", stage.folder / "merged")
    recorder.both("import", bundle, "--to", second, files=[bundle], to=second)


def _recordings(stage, recorder):
    player, file = stage.program("recorded"), stage.folder / "recording"
    limits = {"milliseconds": 1, "max_bytes": 1 << 20}
    with recorder.connection("record", under=stage.pid, every_call=True, **limits) as (_, stream):
        assert stream.read().startswith(b"ebpH recording ")
    with recorder.meanwhile("ebph-admin record", "--under", stage.pid, "-o", file) as record:
        wait_for(file.exists, "the recording to begin")
        stage.run(player, *_EVERY_CALL)
        stage.run(sys.executable, "-ISc", _TALK_TO_SELF, stage.folder / "socket")
        record.terminate()
    recorder.run("ebph-admin show", file)


def _incidents(stage, recorder):
    daemon, player, shell = stage.daemon, stage.program("worsens"), stage.program("shell", "dash")
    with stage.paused(player, *USUAL, "."):
        pass
    daemon.ask("lock", player)
    with stage.paused(player, *USUAL, _PTRACE, ".", _CHROOT):
        wait_for(lambda: daemon.events("incident", player), "an incident")
    wait_for(lambda: daemon.events("incident_update"), "an update of the incident")

    stage.train(shell, "-c", ":")
    daemon.set(response="audit", exec_limit=1)
    with daemon.stalled():  # so that the incident is complete when it is first reported
        stage.run(shell, "-c", f"cd /; : > {stage.folder}/note; exec {stage.program('payload')}")
    [incident] = wait_for(lambda: daemon.incidents(shell), "an incident")
    # Release 367f1e6, the one without baselines, takes only `id`.
    named = (
        {"ids": [incident["id"]]} if has_baselines(daemon.bin.parent) else {"id": incident["id"]}
    )
    recorder.both("accept", incident["id"], **named)
    recorder.both("incident", incident["id"], id=incident["id"])
    recorder.both("incidents")
    assert recorder.ask("incident", id=incident["id"], evidence=False)["evidence"] is None
    daemon.ask("reload")


def _held_process(stage, recorder):
    """The lists of processes are requested here, since a held process gives each of them a row."""
    daemon, player = stage.daemon, stage.program("held")
    stage.train(player, 39)
    daemon.set(response="enforce", delay_factor=10**6, max_delay="1m")

    def wait_until_held():
        wait_for(lambda: any(row["held"] for row in daemon.ask("processes")), "a hold")

    with stage.begun(player, 39, SOCKET, _PTRACE):
        wait_until_held()
        daemon.reported(player)
        recorder.ask("processes")
        recorder.ask("profiles")
        [thread] = [row for row in recorder.ask("threads") if row["held"]]
        recorder.ask("inspect", key=thread["key"])
        recorder.ask("inspect", tid=thread["tid"])
        for command in ("ebph-ps", "ebph-ps -t", "ebph-ps -p", "ebph-top"):
            recorder.run(command)
        recorder.both("status")
        recorder.ask("release", tid=thread["tid"])
        wait_until_held()
        wait_for(lambda: daemon.events("incident_update", player), "an update of the incident")
        recorder.run("ebph-admin release", "--all")
        daemon.ask("reload")
    recorder.ask("release", all=True)


def _streams(stage, recorder):
    daemon, player = stage.daemon, stage.program("watched")
    stage.train(player, *USUAL)
    with (
        recorder.connection("subscribe", types=["anomaly"]) as (_, events),
        running(daemon.bin / "ebph-watch", "--root", daemon.root, "--json") as watch,
    ):

        def anomaly_is_printed():
            stage.run(player, GETUID)
            return select.select([watch.stdout], [], [], 0.1)[0]

        wait_for(anomaly_is_printed, "ebph-watch to print")
        recorder.outputs["ebph-watch"].append(json.loads(watch.stdout.readline()))
        recorder.replies["a line after subscribe"].append(json.loads(events.readline()))


def _other_events(stage, recorder):
    daemon = stage.daemon

    def provoke(kind, training, words, **settings):
        player = stage.program(kind)
        daemon.set(detectors="combined")
        stage.train(player, *training, then="normalize")
        daemon.set(**settings)
        stage.run(player, *words)
        daemon.ask("reload")

    provoke("anomaly_limit", USUAL, [GETUID], anomaly_limit=0)
    provoke("tolerize_limit", USUAL, range(60, 90), tolerize_limit=1)
    provoke("rare_call", LONG_TRAINING, RARE, rarity_limit=40)
    provoke("warning", USUAL, range(60, 90), event_burst=1, event_rate=1)

    settings = daemon.root / "etc/ebpH/ebph.toml"
    settings.parent.mkdir(parents=True)
    settings.write_text("no_such_setting = 1\n")
    recorder.ask("reload", "failure")
    settings.unlink()

    daemon.set(normal_wait=0, expire_after="1s")
    upgraded, upgrade = stage.program("upgraded"), stage.program("upgrade")
    stage.run(upgraded, "[200", 39, "]")
    wait_for(lambda: daemon.inspect(upgraded)["sha256"], "a hash")
    upgrade.write_bytes(upgrade.read_bytes() + b"new")
    upgrade.replace(upgraded)
    stage.run(upgraded, 39)
    for kind in ("start_normal", "executable_replaced", "profile_expired"):
        wait_for(lambda kind=kind: daemon.events(kind), f"the event {kind}")


def _baseline_commands(stage, recorder, service):
    """Leaves the baseline of `service` locked."""
    daemon, file = stage.daemon, stage.folder / "baseline"
    other = stage.service(stage.folder / "bin/other-service")
    for each in (service, other):
        stage.run(each, ":")
    for command in ("normalize", "lock", "unlock", "tolerize", "reset"):
        recorder.ask(command, f"{command} of a workload", workload=service)
        subject = f"ebph-admin {command} --workload"
        recorder.run(subject, other, subject=subject)
    for each in (service, other):
        stage.run(each, ":")
    recorder.run(
        "ebph-admin normalize",
        "--workload",
        service,
        "--workload",
        other,
        subject="ebph-admin normalize with several targets",
    )
    recorder.ask("response", "response of a workload", mode="audit", workload=service)
    recorder.run("ebph-admin response off --workload", other)
    entry = {"kind": "connect", "object": "tcp 192.0.2.1:80"}
    for command in ("add_entry", "remove_entry"):
        recorder.ask(command, workload=service, **entry)
    recorder.run("ebph-admin baseline --add", *entry.values(), other)
    recorder.run("ebph-admin export --workload", other, "-o", file)
    recorder.run("ebph-admin diff --workload", service, file)
    recorder.run("ebph-admin baseline --remove", *entry.values(), other)
    recorder.ask("export", "export of a workload", workload=service)
    recorder.ask("import", "import of a baseline", files=[file], workload=other)
    recorder.run("ebph-admin import", file, subject="ebph-admin import of a baseline")
    recorder.ask("delete", "delete of a workload", workload=other)
    daemon.ask("lock", workload=service)


def _triage(stage, recorder, service):
    """The baseline is locked and its response is `audit`, so a new program is also a rehearsal."""
    daemon = stage.daemon
    with daemon.stalled():  # so that the incident is complete when it is first reported
        stage.run(service, f": > {stage.folder}/unusual; /usr/bin/true")
    [incident] = wait_for(lambda: daemon.ask("incidents", workload=service), "an incident")
    number = incident["id"]
    recorder.both("baseline", service, name=service)
    recorder.ask("workloads")
    recorder.run("ebph-ps -w")
    recorder.ask(
        "incidents", "incidents with filters", workload=service, open=True, severity="low", since=0
    )
    recorder.ask("incident", "incident of accesses", id=number)
    preview = recorder.ask("accept", "accept as a dry run", ids=[number], dry_run=True)
    recorder.ask("accept", "accept of several", ids=[number], digest=preview["digest"])
    recorder.ask("undo", last=True)
    recorder.run("ebph-admin accept --workload", service)
    recorder.run("ebph-admin undo", number)
    recorder.ask("dismiss", ids=[number])
    recorder.ask("undo", ids=[number])
    recorder.run("ebph-admin dismiss", number)

    [mute] = recorder.ask("mute", program=service, workload=service, kind="run", seconds=600)[
        "mutes"
    ]
    recorder.run("ebph-admin mute", "--workload", service, "--kind", "read", "--for", "1h")
    recorder.both("mutes")
    recorder.ask("unmute", ids=[mute["id"]])
    recorder.run("ebph-admin unmute", "--all")


def _baseline_events(stage):
    daemon = stage.daemon
    for number in range(1100):
        (stage.folder / f"tree/{number}").mkdir(parents=True)
    stage.run(stage.service(stage.folder / "bin/crawler"), f": {stage.folder}/tree/*/*")
    wait_for(lambda: daemon.events("baseline_open"), "the event baseline_open")
    daemon.set(baseline_wait=0)
    stage.run(stage.program("newcomer"))
    for kind in ("new_executable", "start_watching"):
        wait_for(lambda kind=kind: daemon.events(kind), f"the event {kind}")


def _baselines(stage, recorder):
    """This comes last, since it ends the learning of every baseline."""
    stage.daemon.ask("reload")
    service = stage.service(stage.folder / "bin/service")
    _baseline_commands(stage, recorder, service)
    _triage(stage, recorder, service)
    _baseline_events(stage)
    stage.daemon.ask("reload")  # so that the report has a workload that is still learning
    with stage.paused(stage.program("unchecked"), "."):
        recorder.run("ebph-admin report")


def _events(daemon):
    """The logged events by type, and by command, action or mode, on which their fields depend."""
    events = defaultdict(list)
    for event in map(_parsed, daemon.log("events.jsonl")):
        kind = [event[name] for name in ("command", "action", "mode") if name in event]
        events[" ".join([event["type"], *kind])].append(event)
    return events


def _metrics(text):
    metrics = {name: {kind} for name, kind in re.findall(r"^# TYPE (\S+) (\S+)", text, re.M)}
    for name, labels in re.findall(r"^(\w+)\{(.*)\}", text, re.M):
        for label, value in re.findall(r'(\w+)="([^"]*)"', labels):
            metrics[name].add(f"label {label}" if label == "version" else f"{label}={value}")
    return {name: sorted(facts) for name, facts in metrics.items()}


def _defaults(settings):
    """A list that is not empty may grow, as `forward` does with each new type of event."""
    return {
        name: [f"default has {each}" for each in value]
        if isinstance(value, list) and value
        else [f"default {json.dumps(value)}"]
        for name, value in settings.items()
    }


def _replay(stage, recorder):
    usual, odd, trace = (stage.folder / name for name in ("usual", "odd", "unm"))
    usual.write_text("read write read close\n")
    odd.write_text("read socket connect close\n")
    trace.write_text("7 0\n7 41\n")
    profile = stage.folder / "replayed"
    recorder.run("ebph-replay evaluate", "--train", usual, "--normal", usual, "--attack", odd)
    recorder.run("ebph-replay train", usual, "-o", profile)
    recorder.run("ebph-replay check", "--profile", profile, odd)
    recorder.run("ebph-replay check --format unm", "--profile", profile, trace)


def _exit_statuses(daemon):
    cases = {
        "no daemon": ["status"],
        "wrong usage": ["no-such-command"],
        "failure": ["show", daemon.root / "no-such-file"],
    }
    return {
        case: [f"exit status {daemon.admin(*words, check=False).returncode}"]
        for case, words in cases.items()
    }


def _shapes(samples):
    return {subject: shape(values) for subject, values in sorted(samples.items())}


def describe(checkout, folder):
    """The facts of each part of the interface that can only be seen by running ebpH."""
    with staged(checkout, folder) as stage:
        recorder = Recorder(stage)
        recorder.outputs["ebphd start"].append(stage.start())
        settings = stage.daemon.status()["settings"]
        metrics = recorder.both("metrics")["text"]
        with (  # these two are slow, and need no daemon
            recorder.meanwhile("ebph-bench syscalls", "--", "true"),
            recorder.meanwhile("ebph-admin doctor"),
        ):
            _profile_commands(stage, recorder)
            _portable_profiles(stage, recorder)
            _recordings(stage, recorder)
            _incidents(stage, recorder)
            _held_process(stage, recorder)
            _streams(stage, recorder)
            _other_events(stage, recorder)
            if has_baselines(checkout):
                _baselines(stage, recorder)
        recorder.outputs["ebphd restart"].append(stage.start("restart"))
        recorder.run("ebphd stop")
        _replay(stage, recorder)
        return {
            "socket": _shapes(recorder.replies),
            "outputs": _shapes(recorder.outputs),
            "events": _shapes(_events(stage.daemon)),
            "metrics": _metrics(metrics),
            "settings": _defaults(settings),
            "exits": _exit_statuses(stage.daemon),
        }

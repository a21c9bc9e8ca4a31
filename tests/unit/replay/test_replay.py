"""ebph-replay: its arrays against the model, its formats, and its figures."""

import contextlib
import gzip
import io
import json
import lzma

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ebph.errors import EbphError
from ebph.model import rarity
from ebph.model.calls import code_of, name_of
from ebph.model.profile import Profile, Rules
from ebph.model.thread import Thread
from ebph.replay import engine, rates, strace, words
from ebph.replay.programs import could_be
from ebph.replay.sources import Reader
from ebph.replay.traces import CONTEXT, BadTraceError, Tracks, Vocabulary
from tests.harness import BIN, assert_one_line, run

RULES = Rules(detectors="combined", tolerize_limit=128)
steps = st.lists(
    st.tuples(
        st.integers(0, 5),
        st.lists(st.integers(1, 5), max_size=6).map(lambda calls: calls * 9)
        | st.lists(st.integers(1, 600), max_size=3)
        | st.sampled_from(["fork", "enter", "leave", "execute"]),
    ),
    max_size=25,
)
traces = st.lists(st.lists(st.integers(0, 450), min_size=3, max_size=30), min_size=1, max_size=5)


def act(profile, script):
    """The same threads as a batch, and in the model with the score after each call."""
    tracks = Tracks(None)
    threads = [(tracks.begin(0), Thread(profile), [])]
    for who, step in script:
        track, thread, scores = threads[who % len(threads)]
        if step == "fork":
            threads.append((tracks.begin(len(threads), track), thread.fork(), []))
        elif step == "execute":
            tracks.execute(track, "/bin/other")
            thread.execute(profile)
        elif step in ("enter", "leave"):
            getattr(track, f"{step}_handler")()
            getattr(thread, f"{step}_handler")()
        else:
            for call in step:
                track.call(call)
                thread.call(call, RULES)
                scores.append((thread.lfc, thread.score))
    return tracks.batch(), [score for *_, scores in threads for score in scores]


@given(steps, steps)
def test_the_arrays_agree_with_the_model(training, testing):
    profile, learnt = Profile(), engine.Learnt()
    learnt.train(act(profile, training)[0])
    assert learnt.pairs() == profile.train
    assert rarity.unpack(learnt.table().trigrams) == profile.trigrams
    profile.lock()
    batch, expected = act(profile, testing)
    verdicts = engine.Learnt(learnt.table()).judge_all(batch)
    scores = (engine.call_scores(batch, verdicts, each).tolist() for each in ("pairs", "combined"))
    assert list(zip(*scores, strict=True)) == expected


def calls_in(batches):
    found = []
    for batch in batches:
        counted = batch.stream[(batch.stream != 0) & (batch.stream < CONTEXT)]
        found += [
            each.tolist() for each in np.split(counted, np.cumsum(batch.lengths)) if len(each)
        ]
    return found


def read(path, **options):
    reader = Reader(Vocabulary(keep_foreign=True), **options)
    return calls_in(batch for _, batch in reader.read(path))


def as_lines(numbers, spell=str):
    return "".join(" ".join(map(spell, trace)) + "\n" for trace in numbers)


def as_unm(numbers):
    calls = sorted((i, pid, n) for pid, trace in enumerate(numbers) for i, n in enumerate(trace))
    return "".join(f"{700 + pid} {number}  \n" for _, pid, number in calls)


@given(
    traces,
    st.sampled_from([as_lines, as_unm, lambda it: as_lines(it, lambda n: name_of(n + 1))]),
    st.sampled_from([str, str.upper, str.strip, lambda text: text.replace("\n", " \n\n")]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from([bytes, gzip.compress, lzma.compress]),
)
def test_a_file_reads_the_same_however_it_is_saved(
    tmp_path_factory, numbers, form, habit, ending, encoding, compress
):
    path = tmp_path_factory.getbasetemp() / "traces"
    path.write_bytes(compress(habit(form(numbers)).replace("\n", ending).encode(encoding)))
    assert read(path) == [[number + 1 for number in trace] for trace in numbers]


@pytest.mark.parametrize("form", [as_lines, as_unm])
def test_a_trace_longer_than_a_block(tmp_path, form):
    numbers = [[1, 2, 3], [100, 200, 3] * 150_000, [4, 5, 6]]
    (tmp_path / "long").write_text(form(numbers))
    assert read(tmp_path / "long") == [[number + 1 for number in trace] for trace in numbers]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"1 2 3\n\n4 read 6\n", "line 3: 'read' is not a call's number"),
        (b"read write close\nread 4 close\n", "line 2: '4' is not a call's name"),
        (b"1 2 3\n1,2,3\n", "line 2: '1,2,3'"),
        (b"7 1\n7 2\n7\n7 3\n", "line 3: it is not `PID call`"),
        (b"7 1\n7 2\n7 3 4\n7\n7 3\n", "line 3: it is not `PID call`"),
        (b"1 2\n3 4\n", "line 1: the format is ambiguous"),
        (b"1\n2\n3\n", "ambiguous"),
        (b"these are not traces\n", "line 1: 'these' is not a call"),
        (b"5 getpid() = 5\nhello\n5 getpid() = 5\n", "line 2: it is not strace output"),
        (b"\x7fELF\0\1", "not text"),
        (gzip.compress(b"1 2 3\n" * 99)[:-9], "is damaged"),
        (b"\n\n", "holds no calls"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_line(tmp_path, content, cause):
    (tmp_path / "bad").write_bytes(content)
    with pytest.raises(EbphError) as refusal:
        read(tmp_path)
    assert cause in str(refusal.value)


STRACE = """\
10 execve("/bin/sh", ["sh"], 0x7ffc /* 9 vars */) = 0
10 nanosleep({tv_sec=1}, {tv_sec=0}) = ? ERESTART_RESTARTBLOCK (Interrupted by signal)
10 --- SIGSTOP {si_signo=SIGSTOP} ---
10 --- stopped by SIGSTOP ---
10 restart_syscall(<... resuming interrupted nanosleep ...>) = 0
10 write(1, "a = ?", 5) = 5
10 vfork( <unfinished ...>
11 execve("/bin/ls", ["ls"], 0x7ffc /* 9 vars */ <unfinished ...>
10 <... vfork resumed>) = 11
11 <... execve resumed>) = 0
11 syscall_0x1f4(0, 0) = -1 ENOSYS (Function not implemented)
11 exit_group(0) = ?
11 +++ exited with 0 +++
10 wait4(-1, NULL, 0, NULL) = 11
"""


def test_strace_by_the_kernels_rules(tmp_path):
    (tmp_path / "log").write_text(STRACE + "10 read(0, ")
    shell, child = ["execve", "nanosleep", "write", "vfork", "wait4"], ["execve", "syscall_500"]
    expected = [list(map(code_of, names)) for names in (shell, ["vfork", *child], child)]
    assert read(tmp_path / "log") == expected[:2]
    assert read(tmp_path / "log", program="ls") == expected[2:]


FAMILY = {  # what a parent, its child and its grandchild do
    10: ["getpid() = 10", "fork() = 11", "getuid() = 0", "wait4() = 11", "getppid() = 1"],
    11: ["getgid() = 0", "fork() = 12", "wait4() = 12", "+++ exited with 0 +++"],
    12: ["gettid() = 12", "getsid() = 1", "+++ exited with 0 +++"],
}


def on_a_terminal(choose):
    """The log of FAMILY that strace prints if `choose` picks who moves next."""
    todo, begun, lines = {10: list(FAMILY[10])}, set(), []
    traced, over, last = {10}, set(), None
    while todo:
        waiting = {p for p in begun if "wait4" in todo[p][0] and p + 1 not in over}
        pid = choose(sorted(todo.keys() - waiting))
        traced.add(pid)
        prefix, text = f"[pid {pid}] " if len(traced) > 1 else "", todo[pid][0]
        name = text.partition("(")[0]
        if text.startswith("+++"):
            lines.append(prefix + text)
            traced.remove(pid)
            over.add(pid)
        elif pid not in begun:
            lines.append(f"{prefix}{name}( <unfinished ...>")
            begun.add(pid)
            last = pid
            if name == "fork":
                todo[pid + 1] = list(FAMILY[pid + 1])
            continue
        elif last == pid:
            lines[-1] = lines[-1].partition(name)[0] + text
        else:
            lines.append(f"{prefix}<... {name} resumed>{text.partition('(')[2]}")
        begun.discard(pid)
        last = None
        del todo[pid][0]
        if not todo[pid]:
            del todo[pid]
    return "\n".join(lines) + "\n"


@given(st.data())
def test_strace_on_a_terminal_reads_the_same_whoever_runs_first(data):
    def traces(choose):
        text = io.StringIO(on_a_terminal(choose))
        [batch] = strace.read_strace(text, Vocabulary(keep_foreign=False), None)
        return batch.stream.tolist(), batch.lengths.tolist(), batch.forks

    assert traces(lambda pids: data.draw(st.sampled_from(pids))) == traces(min)


@pytest.mark.parametrize(
    ("run_by", "path", "expected"),
    [
        ("/opt/x/tool", "/opt/x/tool", True),
        ("/opt/y/tool", "/opt/x/tool", False),
        ("tool", "/opt/x/tool", True),
        ("./tool", "/opt/x/tool", True),
        ("../x/tool", "/opt/x/tool", True),
        ("y/tool", "/opt/x/tool", False),
        ("", "/opt/x/tool", False),
        ("/usr/bin/tool", "tool", True),
        ("/usr/bin/other", "tool", False),
    ],
)
def test_a_recorded_path_is_matched_as_far_as_it_goes(run_by, path, expected):
    assert could_be(run_by, path) == expected


def test_strace_leaves_out_the_calls_of_uprobe_trampolines(tmp_path):
    calls = ["getpid() = 7", "uretprobe() = -38", "uprobe() = 0", "uprobe() = -1 EPROTO (Error)"]
    (tmp_path / "log").write_text("".join(f"10 {call}\n" for call in calls))
    assert read(tmp_path / "log") == [[code_of("getpid"), code_of("uprobe")]]


@given(st.lists(st.sampled_from(STRACE.splitlines(keepends=True)) | st.text()), st.booleans())
def test_any_text_is_refused_or_read(lines, named):
    text = "".join(lines) if named else "".join(lines).replace("10 ", "")
    for reader in (words.read_lines, words.read_unm, lambda *it: strace.read_strace(*it, None)):
        with contextlib.suppress(BadTraceError):
            for batch in reader(io.StringIO(text), Vocabulary(keep_foreign=True)):
                assert sum(map(len, calls_in([batch]))) == batch.lengths.sum()


@given(*[st.lists(st.integers(0, 9), min_size=1, max_size=30)] * 2, st.sampled_from([0, 0.1, 0.5]))
def test_the_figures_follow_their_definitions(normal, attack, limit):
    result = rates.evaluate(normal, attack, limit)
    wins = [(a > n) + (a == n) / 2 for a in attack for n in normal]
    assert result["auc"] == pytest.approx(np.mean(wins))
    allowed = [t for t in normal if np.mean([n > t for n in normal]) <= limit]
    assert result["threshold"] == min(allowed)
    assert result["detection_at_fpr"] == np.mean([a > min(allowed) for a in attack])
    assert result["tpr"] + result["fnr"] == result["fpr"] + result["tnr"] == pytest.approx(1)


def test_the_commands(tmp_path):
    usual, odd = "openat read close " * 9 + "\n", "openat read socket close\n"
    for name, text in (("train", usual * 3), ("normal/a/b", usual), ("attack", odd + usual)):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    def replay(*arguments, **options):
        return run(BIN / "ebph-replay", *arguments, cwd=tmp_path, **options)

    sets = [f"--{name}={name}" for name in ("train", "normal", "attack")]
    result = json.loads(replay("evaluate", *sets, "--json", "--plot", "roc.png").stdout)
    assert (result["auc"], result["detection_at_fpr"], result["alarm_precision"]) == (0.75, 0.5, 1)
    assert (tmp_path / "roc.png").read_bytes().startswith(b"\x89PNG")
    replay("train", "train", "-o", "profile")
    assert replay("check", "-p", "profile", "normal", "attack").stdout.splitlines() == [
        "attack, line 1, call 3 (score 1): OPENAT, READ, SOCKET",
        "attack, line 1, call 4 (score 2): OPENAT, READ, SOCKET, CLOSE",
        "2 anomalies",
    ]
    assert_one_line(replay("check", "-p", "train", "attack", check=False), 1, "not an ebpH profile")

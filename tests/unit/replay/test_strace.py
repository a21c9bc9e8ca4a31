"""Lines that strace prints only when its tracees happen to run in some order."""

import io

import pytest

from ebph.model.pairs import named
from ebph.replay import engine
from ebph.replay.sources import Reader
from ebph.replay.strace import read_strace
from ebph.replay.traces import Vocabulary


def read(text):
    [batch] = read_strace(io.StringIO(text), Vocabulary(keep_foreign=False), None)
    learnt = engine.Learnt()
    learnt.train(batch)
    return batch.lengths.tolist(), learnt.pairs()


@pytest.mark.parametrize("name", ["strace", "/usr/bin/strace", "./strace"])
@pytest.mark.parametrize(
    "middle",
    [
        "[pid 101] getgid() = 0\n[pid 101] exit_group(0) = ?\n[pid 101] +++ exited with 0 +++\n",
        "[pid 101] getgid( <unfinished ...>\n[pid 100] <... wait4 resumed>NULL) = -1 EINTR\n"
        "[pid 101] <... getgid resumed>) = 0\n[pid 101] exit_group(0) = ?\n",
    ],
)
def test_an_attachment_inside_the_parents_next_line(name, middle):
    start = f"getpid() = 100\nfork() = 101\nwait4(-1, {name}: Process 101 attached\n"
    end = "" if "wait4" in middle else "<... wait4 resumed>NULL) = 101\n"
    calls = ["100 getpid() = 100", "100 fork() = 101", "101 getgid() = 0", "100 wait4() = 101"]
    expected = read("\n".join([*calls, "100 getuid() = 0"]))
    assert read(f"{start} <unfinished ...>\n{middle}{end}getuid() = 0\n") == expected


@pytest.mark.parametrize("text", ["strace: ", "strace: Process 7 attached", "/bin/strace: x"])
def test_an_unfinished_line_whose_argument_looks_like_a_message(text):
    log = '7 write(2, "{}", 9 <unfinished ...>\n8 getpid() = 8\n7 <... write resumed>) = 9\n'
    assert read(log.format(text)) == read(log.format("x"))
    assert read(log.format(text))[0] == [1, 1]


def test_a_child_that_outlives_its_parent_on_a_quiet_terminal():
    start = "getpid() = 1\nfork() = 2\n"
    end = "getgid() = 0\ngetuid() = 0\n"
    assert read(f"{start}exit_group(0) = ?\n{end}")[0] == [2, 3]
    assert read(f"{start}exit_group(0) = ?\n+++ exited with 0 +++\n{end}")[0] == [2, 3]


def test_a_long_chain_of_children_that_ran_before_their_parents_returned():
    pids = range(1, 2000)
    begun = [f"{pid} vfork( <unfinished ...>\n" for pid in pids]
    ended = [f"{pid} <... vfork resumed>) = {pid + 1}\n" for pid in reversed(pids)]
    assert read("".join(begun + ended))[0] == [1, *[2] * (len(pids) - 1), 1]


def test_a_thread_that_execs_before_its_clone_has_returned(tmp_path):
    """With -ff, only the notice in the leader's file then tells whose thread it was."""
    (tmp_path / "log.20").write_text(
        "clone(flags=CLONE_VM|CLONE_THREAD <unfinished ...>) = ?\n"
        "+++ superseded by execve in pid 10 +++\n<... execve resumed>) = 0\ngetuid() = 0\n"
    )
    (tmp_path / "log.10").write_text('execve("/bin/id", [], NULL <pid changed to 20 ...>\n')
    learnt = engine.Learnt()
    for _, batch in Reader(Vocabulary(keep_foreign=False), None, "id").read(tmp_path):
        learnt.train(batch)
    assert named(learnt.pairs()) == [("getuid", "execve", [1])]

"""The files of `strace -ff`, one for each thread, read together as one run."""

import re
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ebph.replay.strace.lines import Line, new_pid, read_lines, successor_in
from ebph.replay.strace.log import EXECS, Log
from ebph.replay.strace.omissions import Omissions
from ebph.replay.streams import Progress, explained, open_content
from ebph.replay.traces import FORKS, Batch, Vocabulary

_NAME = re.compile(r"(.+)\.([1-9]\d{0,6})(?:\.gz|\.xz)?", re.ASCII | re.DOTALL)


def run_and_pid(file: Path) -> tuple[Path, int] | None:
    """What strace's -o was given, and the PID, if a file has a name like those of -ff."""
    match = _NAME.fullmatch(file.name)
    return (file.parent / match[1], int(match[2])) if match else None


@dataclass
class _Turn:
    """A file that is being read, or waits to be."""

    pid: int
    lines: Generator[Line, None, None]
    children: list[int] = field(default_factory=list)
    held: Line | None = None


@dataclass
class SeparateFiles:
    """Reads a parent's file before its children's, since each child begins as a copy of it."""

    files: dict[int, Path]
    progress: Progress
    vocabulary: Vocabulary
    program: str | None
    partial: bool
    _omissions: Omissions = field(default_factory=Omissions)

    def read(self) -> Iterator[tuple[Path, Batch]]:
        """The traces of each process that has no parent here, with those of its descendants."""
        forked = {child for pid in self.files for child in self._children_of(pid)}
        unread = set(self.files)
        for pid in sorted(self.files, key=lambda pid: (pid in forked, pid)):
            if pid in unread:
                unread.remove(pid)
                yield self.files[pid], self._read_tree(pid, unread)
        self._omissions.silent_children -= self.files.keys()
        if not self.partial:
            with explained(self.files[min(self.files)]):
                self._omissions.check(follows_forks=False)

    def _lines(self, pid: int) -> Generator[Line, None, None]:
        with explained(self.files[pid]), open_content(self.files[pid], self.progress) as content:
            yield from read_lines(content.text())

    def _children_of(self, pid: int) -> list[int]:
        """A thread's children. One that execs before clone returns is named only by that exec."""
        lines = self._lines(pid)
        pids = (new_pid(it.result or "") if it.name in FORKS else successor_in(it) for it in lines)
        return list(filter(None, pids))

    def _read_tree(self, root: int, unread: set[int]) -> Batch:
        log = Log(self.vocabulary, self.program, self._omissions)
        turns = [_Turn(root, self._lines(root))]
        while turns:
            turn = turns.pop()
            with explained(self.files[turn.pid]):
                self._follow(turn, log)
            turns += [turn] if turn.held else []
            for child in reversed(turn.children):
                if child in unread:
                    unread.remove(child)
                    turns.append(_Turn(child, self._lines(child)))
            turn.children = []
        batch = log.finish()
        batch.files = self.files
        return batch

    def _follow(self, turn: _Turn, log: Log) -> None:
        """Read a file to its end, or to where it continues with another thread's exec."""
        if turn.held:
            log.take(turn.held)
            turn.held = None
        for number, _, name, resumed, text, result in turn.lines:
            line = Line(number, turn.pid, name, resumed, text, result)
            if (successor := successor_in(line)) or (resumed and name in EXECS):
                turn.children += [successor] if successor else []
                turn.held = line
                return
            log.take(line)
            turn.children += log.children

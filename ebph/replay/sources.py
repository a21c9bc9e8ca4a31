"""Finding trace files, and telling their formats apart."""

import io
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ebph.errors import EbphError
from ebph.recording.format import MAGIC
from ebph.replay import strace, words
from ebph.replay.recorded import read_recording
from ebph.replay.strace.lines import is_strace, read_lines
from ebph.replay.strace.separate import SeparateFiles, run_and_pid
from ebph.replay.streams import Content, Progress, explained, open_content
from ebph.replay.traces import BadTraceError, Batch, Vocabulary

FORMATS = "lines", "unm", "strace"


def recognise(sample: str) -> str:
    """The format of a text, from its first lines."""
    rows = [(n, line) for n, line in enumerate(sample.split("\n"), 1) if line.strip()]
    if not rows:
        return "lines"
    if is_strace(rows[0][1]):
        return "strace"
    words.check_names(sample)
    split = [line.split() for _, line in rows]
    pids = [row[0] for row in split if len(row) == 2 and row[0].removeprefix("-").isdecimal()]
    if len(rows) > 1 and all(len(row) == 1 for row in split):
        hint = "Put each trace on one line, or give --format lines if each is a single call."
        raise BadTraceError(rows[0][0], "the format is ambiguous: every line has one word", hint)
    if 2 * len(pids) <= len(rows) and not (len(pids) > 1 and pids[0] == split[0][0] == pids[1]):
        return "lines"
    if len(set(pids)) == len(pids):
        message = "the format is ambiguous: these are traces of two calls, or `PID call` lines"
        raise BadTraceError(rows[0][0], message, "Give --format lines or --format unm.")
    return "unm"


def _files(path: Path) -> list[Path]:
    """A file, or those in a tree that are not hidden."""
    if not path.is_dir():
        return [path]

    def refuse(error: OSError) -> None:
        raise error

    found = []
    for folder, folders, names in os.walk(path, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [Path(folder, name) for name in names if not name.startswith(".")]
    return sorted(each for each in found if stat.S_ISREG(each.stat().st_mode))


def _is_of_one_thread(file: Path) -> bool:
    """Whether a file begins as those of `strace -ff` do, with lines that give no PID."""
    with explained(file), open_content(file) as content, suppress(BadTraceError):
        sample = content.sample()
        first = next(read_lines(io.StringIO(sample)), None)
        return not sample or (is_strace(sample) and not (first and first.pid))
    return False


def _runs_of_separate_files(files: list[Path]) -> list[dict[int, Path]]:
    """Each set of files that one `strace -ff` wrote, by PID."""
    runs: dict[Path, dict[int, Path]] = {}
    for file in files:
        named = run_and_pid(file)
        if named and file.is_file() and _is_of_one_thread(file):
            runs.setdefault(named[0], {}).setdefault(named[1], file)
    return [run for run in runs.values() if len(run) > 1]


@dataclass
class Reader:
    """Reads files of `format`, or of whatever format each has."""

    vocabulary: Vocabulary
    format: str | None = None
    program: str | None = None
    partial: bool = False
    """Whether strace's output may lack calls."""

    def read(self, *paths: Path) -> Iterator[tuple[Path, Batch]]:
        """The traces in some files or trees. It is an error if a path, or its -ff run, has none."""
        origins: list[tuple[Path, Path]] = []
        total = 0
        for path in paths:
            with explained(path):
                files = _files(path)
                origins += [(file, path) for file in files]
                total += sum(file.stat().st_size for file in files)
        runs = []
        if self.format in (None, "strace"):
            runs = _runs_of_separate_files([file for file, _ in origins])
        run_of = {file: place for place, run in enumerate(runs) for file in run.values()}
        total += sum(file.stat().st_size for file in run_of)  # those are read twice
        progress, with_calls = Progress(paths[0], total), set()
        done: dict[int, bool] = {}  # whether each run that has been read had any calls
        for file, path in origins:
            place = run_of.get(file)
            found = place is not None and done.get(place, False)
            if place not in done:
                run = {} if place is None else runs[place]
                for source, batch in self._read(file, run, progress):
                    found = found or bool(batch.lengths.any())
                    yield source, batch
            if place is not None:
                done[place] = found
            if found:
                with_calls.add(path)
        for path in paths:
            if path not in with_calls:
                whose = f" of {self.program}" if self.program else ""
                raise EbphError(f"{path} holds no calls{whose}", "Check that it is the right path.")

    def _read(
        self, file: Path, run: dict[int, Path], progress: Progress
    ) -> Iterator[tuple[Path, Batch]]:
        """The traces in a file; or in all those of its `run`, if it is part of one."""
        if run:
            files = SeparateFiles(run, progress, self.vocabulary, self.program, self.partial)
            yield from files.read()
            return
        with explained(file), open_content(file, progress) as content:
            yield from ((file, batch) for batch in self._batches(content))

    def _batches(self, content: Content) -> Iterator[Batch]:
        if content.start.startswith(MAGIC):
            return read_recording(content.recording(), self.program)
        kind, text = self.format or recognise(content.sample()), content.text()
        if kind == "strace":
            return strace.read_strace(text, self.vocabulary, self.program, partial=self.partial)
        if self.program:
            raise BadTraceError(0, "it does not name programs", "Leave out --program.")
        return (words.read_unm if kind == "unm" else words.read_lines)(text, self.vocabulary)

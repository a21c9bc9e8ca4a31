"""The formats that are only words: a trace a line, and UNM's `PID call` lines."""

import io
from collections.abc import Iterator
from typing import NoReturn, TextIO

import numpy as np

from ebph.model.calls import UNKNOWN
from ebph.replay.traces import (
    MAX_SPELLINGS,
    BadTraceError,
    Batch,
    Codes,
    Numbers,
    Vocabulary,
    check_size,
)

_BLOCK_CHARACTERS = 1 << 20
_LINE_END = "\0"
_EXPECTED = "Give calls as numbers or as names, with spaces between them."


def _blocks(text: TextIO) -> Iterator[tuple[int, str]]:
    """Pieces of the text, each with the number of its first line. Only a long line is cut."""
    line, rest = 1, ""
    while more := text.read(_BLOCK_CHARACTERS):
        block = rest + more
        if _LINE_END in block:
            place = line + block.count("\n", 0, block.index(_LINE_END))
            raise BadTraceError(place, "it is not text", _EXPECTED)
        cut = block.rfind("\n") + 1 or max(block.rfind(" "), block.rfind("\t")) + 1
        if not cut and rest:
            raise BadTraceError(line, "it has a word that is too long", _EXPECTED)
        yield line, block[:cut]
        line, rest = line + block.count("\n"), block[cut:]
    yield line, rest + "\n"


class _Spelling(dict[str, int]):
    """The words of one file, which are all numbers or all names."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self[_LINE_END] = 0
        self._vocabulary = vocabulary
        self.numeric: bool | None = None

    def __missing__(self, word: str) -> int:
        code = self._vocabulary[word]
        if self.numeric not in (None, word[0].isdigit()):
            raise KeyError(word)
        self.numeric = word[0].isdigit()
        if len(self) < MAX_SPELLINGS:
            self[word] = code
        return code

    def codes(self, words: list[str], line: int, block: str) -> Codes:
        """The codes of some words, from a block that begins at `line`."""
        try:
            return np.fromiter(map(self.__getitem__, words), np.uint16, len(words))
        except KeyError as error:
            [word] = error.args
            lines = enumerate(block.split("\n"), line)
            place = next(number for number, text in lines if word in text.split())
            kind = {None: "a call", True: "a call's number", False: "a call's name"}[self.numeric]
            raise BadTraceError(place, f"{word[:40]!r} is not {kind}", _EXPECTED) from None


def _words(block: str) -> list[str]:
    return block.replace("\n", f" {_LINE_END} ").split()


def check_names(sample: str) -> None:
    """Refuse prose, which would pass as traces of calls that Linux lacks."""
    vocabulary, words = Vocabulary(keep_foreign=False), []
    for number, line in enumerate(io.StringIO(sample), 1):
        words += [(number, word) for word in line.split() if word.isidentifier() and word.isascii()]
    strange = [(n, word) for n, word in words[:200] if vocabulary[word[:64]] == UNKNOWN]
    if 2 * len(strange) > len(words[:200]):
        raise BadTraceError(strange[0][0], f"{strange[0][1][:40]!r} is not a call", _EXPECTED)


def read_lines(text: TextIO, vocabulary: Vocabulary) -> Iterator[Batch]:
    """The traces in a text that has one on each line."""
    spelling, first, unended = _Spelling(vocabulary), 1, 0
    held: list[Codes] = [np.zeros(1, np.uint16)]
    for line, block in _blocks(text):
        codes = spelling.codes(_words(block), line, block)
        held += [codes] if len(codes) else []
        ends_line = block.endswith("\n")
        unended += int(codes.argmin()) if ends_line else len(codes)
        check_size(unended)
        if ends_line:
            stream, held, unended = np.concatenate(held), held[:1], 0
            lengths = np.diff(np.flatnonzero(stream == 0)) - 1
            yield Batch(stream, lengths, "line", np.arange(first, first + len(lengths)))
            first += len(lengths)


def _refuse_columns(line: int, block: str) -> NoReturn:
    for number, text in enumerate(block.split("\n"), line):
        pid, *rest = text.split() or ["0", "0"]
        if len(rest) != 1 or not (pid.isascii() and pid.removeprefix("-").isdecimal()):
            line = number
            break
    hint = "If each line is a whole trace, give --format lines."
    raise BadTraceError(line, "it is not `PID call`, as the other lines are", hint)


def _columns(line: int, block: str, spelling: _Spelling) -> tuple[Numbers, Codes]:
    words = _words(block)
    if words[2::3].count(_LINE_END) != block.count("\n"):  # there are blank lines, or bad ones
        words = _words("".join(f"{each}\n" for each in block.split("\n") if each.strip()))
    try:
        if len(words) != 3 * words[2::3].count(_LINE_END):
            raise ValueError
        pids = np.fromiter(map(int, words[::3]), np.int64, len(words) // 3)
    except (ValueError, OverflowError):
        _refuse_columns(line, block)
    return pids, spelling.codes(words[1::3], line, block)


def read_unm(text: TextIO, vocabulary: Vocabulary) -> Iterator[Batch]:
    """The traces in a text of `PID call` lines, one for each PID."""
    spelling, total = _Spelling(vocabulary), 0
    parts: list[tuple[Numbers, Numbers, Codes]] = []  # a block's PIDs, their counts, their calls
    for line, block in _blocks(text):
        pids, codes = _columns(line, block, spelling)
        check_size(total := total + len(pids))
        if len(pids) or not parts:
            pids_once, counts = np.unique(pids, return_counts=True)
            parts.append((pids_once, counts, codes[np.argsort(pids, kind="stable")]))
    labels = np.unique(np.concatenate([pids for pids, _, _ in parts]))
    lengths = np.zeros(len(labels), np.int64)
    for pids, counts, _ in parts:
        lengths[labels.searchsorted(pids)] += counts
    stream, free = np.zeros(total + len(labels), np.uint16), np.cumsum(lengths + 1) - lengths
    for pids, counts, codes in parts:
        traces = labels.searchsorted(pids)
        shifts = free[traces] - (np.cumsum(counts) - counts)
        stream[np.repeat(shifts, counts) + np.arange(len(codes))] = codes
        free[traces] += counts
    parts.clear()
    yield Batch(stream, lengths, "PID", labels)

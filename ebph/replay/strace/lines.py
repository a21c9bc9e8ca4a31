"""The syntax of strace's output, with any of its options."""

import codecs
import os
import re
import signal
from collections.abc import Iterator
from typing import NamedTuple, TextIO

from ebph.replay.traces import BadTraceError

MAX_LINE = 1 << 24
"""A file with a longer line is refused."""
HINT = "Make the file with `strace -f -o FILE`, which keeps the program's own output out of it."

# A PID, then any times, call numbers and addresses, then the call or the notice.
LINE = re.compile(
    r"\s*+(?:(?:\[pid +)?(?P<pid>\d{1,7})(?:<[^>]{0,80}>)?\]?[ \t]++)?"
    r"(?:(?:[\d:.]++|\[[ \w?]++\]|\(\+[ \d.]++\))[ \t]++){0,5}"
    r"(?:(?P<call>\w++|\?\?\?)\(|<\.\.\. (?P<resumed>\w++|\?\?\?) resumed>"
    r"|(?P<notice>--- |\+\+\+ )|\[ Process|> |\| [0-9a-f]{5}|\* \d++ bytes|= \d++ buffers)",
    re.ASCII | re.IGNORECASE,
)
_REMARK = "strace: "
_STRACE_PATH = re.compile(r"(?:[^\s(]*/)?")
_SUMMARY = re.compile(
    r"(?:\s*+(?:% time|seconds|usecs/call|calls|errors|syscall|longest|shortest)){2,8}\s*$"
    r"|System call usage summary"
)
_UNFINISHED = re.compile(r"<(?:unfinished|detached|pid changed to \d+) \.\.\.>$")
_FLAGS = re.compile(r"flags=([\w|]+)")
_NEW_PID = re.compile(r"/\* (\d{1,7})\S* in strace's PID NS|^(\d{1,7}|0x[0-9a-f]{1,6})\b(?!.*NS)")
_QUOTED = re.compile(r'"((?:[^"\\]|\\.){0,16384})"')
_SIGNAL = re.compile(r"SIGRT_(\d\d?)|(SIG[A-Z0-9]+)|([1-9]\d?|0x[0-9a-f]{1,2})\b")
_FIRST_REALTIME = 32
_SIGNALS = {name: int(number) for name, number in signal.Signals.__members__.items()}
_SIGNALS["SIGRTMIN"] = _FIRST_REALTIME  # the kernel's, which is lower than the C library's


class Line(NamedTuple):
    """A call, the start or the end of one, or a notice of a signal or an exit."""

    number: int
    pid: int
    """0 if the line gives none."""
    name: str
    """Empty for a notice."""
    resumed: bool
    text: str
    """The rest of the line, starting at the call's name or at the notice."""
    result: str | None
    """None if the call is unfinished."""


def is_strace(line: str) -> bool:
    """Whether strace's output can begin with a line."""
    before, remark, _ = line.partition(_REMARK)
    is_remark = remark and _STRACE_PATH.fullmatch(before)
    return bool(is_remark or LINE.match(line) or _SUMMARY.match(line))


def _result(text: str) -> str | None:
    """What follows a call's equals sign. A path or a name that -y or -Y adds may have one too."""
    head, equals, result = text.rpartition(" = ")
    if ">" in result.partition("<")[0] and "<" in head:
        _, equals, value = head.rpartition("<")[0].rpartition(" = ")
        return value if equals else None
    return result if equals else None


def _before_remark(text: str) -> str | None:
    """The text before a message from strace that interrupts a line; None if there is none."""
    before, _, after = text.rpartition(_REMARK)
    is_whole = " = " in after or after.endswith((">", "---", "+++")) or text.startswith(" | ")
    if _STRACE_PATH.fullmatch(before):
        return ""
    return None if is_whole or text.startswith(" > ") else before


def _joined(stream: TextIO) -> Iterator[tuple[int, str]]:
    """Each line with its number. strace's own messages are removed, and split lines rejoined."""
    begun: list[str] = []
    number = length = 0
    while text := stream.readline(MAX_LINE + 1):
        number, length = number + 1, length + len(text)
        if length > MAX_LINE:
            raise BadTraceError(number, "it is longer than 16 MiB", "Give strace a lower -s.")
        text = text.rstrip()
        if _REMARK in text and (before := _before_remark(text)) is not None:
            begun += [before] if before else []
        elif text:
            yield number, "".join((*begun, text)) if begun else text
            begun = []
        length = length if begun else 0


def successor_in(line: Line) -> int:
    """The thread that replaced its leader by an exec, if the line reports that; or else 0."""
    is_notice = line.text.startswith("+++ superseded")
    return new_pid(line.text.rpartition(" pid ")[2]) if is_notice else 0


def read_lines(stream: TextIO) -> Iterator[Line]:
    """The calls and notices in strace's output. A last line that was cut is left out."""
    lines, found, in_summary, numbers_are_times = _joined(stream), False, False, False
    for number, text in lines:
        match = LINE.match(text)
        if not match:
            in_summary = in_summary or bool(_SUMMARY.match(text))
            if not in_summary:
                raise BadTraceError(number, "it is not strace output", HINT)
            continue
        digits, call, resumed, notice = match.groups("")
        if not (call or resumed or notice):
            continue  # a frame of -k, or bytes that -e read or -e write dumps
        numbers_are_times |= digits == "0"  # as -r gives them, in whole seconds
        pid = int(digits) if digits and (text.startswith("[pid") or not numbers_are_times) else 0
        text, result = text[match.start(match.lastindex or 0) :], None
        if not notice and not (text.endswith("...>") and _UNFINISHED.search(text[-40:])):
            result = _result(text)
            if result is None and next(lines, None):
                raise BadTraceError(number, "it is not strace output", HINT)
            if result is None:
                return
        found, in_summary = True, False
        yield Line(number, pid, call or resumed, bool(resumed), text, result)
    if in_summary and not found:
        message = "it has only the counts of `strace -c`, and not the order of the calls"
        raise BadTraceError(0, message, "Trace again without -c.")


def new_pid(result: str) -> int:
    """The child that a fork returned, as strace knows it; 0 if there is none."""
    match = _NEW_PID.search(result[:200])
    if not match:
        return 0
    digits = match[1] or match[2]
    return int(digits, 16 if "x" in digits else 10)


def has_flag(text: str, name: str, bit: int) -> bool:
    """Whether the flags of a call hold one, by its name or, under -X raw, by its bit."""
    match = _FLAGS.search(text)
    words = match[1].split("|") if match else []
    numbers = [int(word, 16) for word in words if re.fullmatch("0x[0-9a-f]{1,16}", word)]
    return name in words or any(number & bit for number in numbers)


def first_string(text: str) -> str:
    """The first string among a call's arguments, with its escapes undone."""
    match = _QUOTED.match(text, text.find('"'))
    if not match:
        return ""
    try:
        return os.fsdecode(codecs.decode(match[1].encode(), "unicode_escape").encode("latin-1"))
    except UnicodeError:
        return match[1]


def signal_number(text: str) -> int:
    """The signal that a text begins with, by name or by number; 0 if there is none."""
    match = _SIGNAL.match(text)
    if not match:
        return 0
    realtime, name, number = match.groups()
    if name:
        return _SIGNALS.get(name, 0)
    return _FIRST_REALTIME + int(realtime) if realtime else int(number, 0)

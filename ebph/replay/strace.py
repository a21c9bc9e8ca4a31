"""The output of `strace -f`, read by the kernel side's rules of what counts as a call."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TextIO

from ebph.model.calls import code_of
from ebph.replay.traces import FORKS, BadTraceError, Batch, Track, Tracks, Vocabulary

# A PID, then any times, call numbers and addresses, then the call or the notice.
LINE = re.compile(
    r"\s*(?:(?:\[pid +)?(\d{1,10})(?:<.*?>)?\]? +)?(?:(?:[\d:.]+|\[[ \w?]+\]|\(\+[ \d.]+\)) +)*"
    r"(?:(\w+)\(|<\.\.\. (\w+|\?\?\?) resumed>|(--- |\+\+\+ |\[ Process|> |\?\?\?\())",
    re.ASCII | re.IGNORECASE,
)
REMARK = re.compile(r"(?:/\S*/)?strace: .*\n?")
_SPECIAL = FORKS | {"execve", "execveat", "rt_sigaction", "rt_sigreturn", "sigreturn"}
_TRAMPOLINES = frozenset(("uretprobe", "uprobe"))
_SPECIAL |= _TRAMPOLINES | {"restart_syscall"}
_MAX_LINE = 1 << 24
_UNNAMED = 0  # on a terminal, strace gives no PID until it traces a second process
_HINT = "Make the file with `strace -f -o FILE`, which keeps the program's own output out of it."


@dataclass
class _Thread:
    track: Track
    handled: dict[str, str] | None = None
    """The sigaction of each signal that has a handler; None if it began before the log."""
    unfinished: str = ""
    restart: int = 0


@dataclass
class _Log:
    vocabulary: Vocabulary
    tracks: Tracks
    threads: dict[int, _Thread] = field(default_factory=dict)
    forking: set[int] = field(default_factory=set)
    early: dict[int, list[re.Match[str]]] = field(default_factory=dict)
    """The lines of children whose parents have not returned yet."""

    def take(self, line: re.Match[str]) -> None:
        pid = int(line[1]) if line[1] else next(iter(self.threads), _UNNAMED)
        thread = self.threads.get(pid) or self._newcomer(pid, line)
        if not thread:
            return
        text, name = line.string, line[2] or line[3]
        if not name:
            self._notice(pid, thread, text[line.start(4) :])
        elif text.endswith("...>\n"):
            thread.unfinished = text
            self.forking.update([pid] if name in FORKS else [])
        else:
            result = text.rpartition(" = ")[2]
            if name in _SPECIAL or result.startswith("?") or name == "???":
                whole = thread.unfinished + text if line[3] else text
                self._special(pid, thread, name, whole, result)
            else:
                thread.track.call(self.vocabulary[name])

    def adopt_orphans(self) -> None:
        """Take in the lines that waited for a fork, now that no fork has claimed them."""
        while self.early:
            pid = next(iter(self.early))
            if _UNNAMED in self.threads:
                self._name_first(pid)
                for line in self.early.pop(pid):
                    self.take(line)
            else:
                self._begin(pid, None, "")

    def _newcomer(self, pid: int, line: re.Match[str]) -> _Thread | None:
        resumes_unseen_call = line[3] and pid not in self.early
        if _UNNAMED in self.threads and (resumes_unseen_call or not self.forking):
            self._name_first(pid)
        elif self.forking:
            self.early.setdefault(pid, []).append(line)
        else:
            self.threads[pid] = _Thread(self.tracks.begin(pid))
        return self.threads.get(pid)

    def _name_first(self, pid: int) -> None:
        """Give the first process its PID. It stays first, since lines with no PID are its own."""
        first = self.threads.pop(_UNNAMED)
        first.track.tid = pid
        self.threads = {pid: first, **self.threads}
        self.forking = {pid if each == _UNNAMED else each for each in self.forking}

    def _begin(self, pid: int, parent: _Thread | None, text: str, code: int = 0) -> None:
        child = self.threads[pid] = _Thread(
            self.tracks.begin(pid, parent.track if parent else None)
        )
        if parent:
            shared = "CLONE_SIGHAND" in text or parent.handled is None
            child.handled = parent.handled if shared else dict(parent.handled or {})
            child.track.call(code)
        for line in self.early.pop(pid, []):
            self.take(line)

    def _special(self, pid: int, thread: _Thread, name: str, text: str, result: str) -> None:
        value = result.partition(" ")[0].partition("<")[0].strip()
        code = 0 if name == "???" else self.vocabulary[name]
        self.forking.discard(pid)
        if name == "restart_syscall":
            code, thread.restart = thread.restart, 0
        if name.endswith("sigreturn"):
            thread.track.switch_handler(entering=False)
        elif name in _TRAMPOLINES and not result.startswith(("-1 EPROTO", "-1 ENXIO")):
            pass  # the kernel's own code made it; those errors answer a program that tries
        elif value == "?" or not code:
            thread.restart = code if "RESTARTBLOCK" in result else thread.restart
        else:
            if name in FORKS and value.isdecimal() and value != "0":
                self._begin(int(value), thread, text, code)
            elif name.startswith("execve") and value == "0":
                self.tracks.execute(thread.track, text.partition('"')[2].partition('"')[0])
                code, thread.handled = code_of("execve"), {}
            elif name == "rt_sigaction" and value == "0" and thread.handled is not None:
                signal, _, action = text.partition("(")[2].partition(", ")
                if action.startswith("{sa_handler=SIG_"):
                    thread.handled.pop(signal, None)
                elif action.startswith("{"):
                    thread.handled[signal] = action.partition("}")[0]
            thread.track.call(code)
        if not self.forking:
            self.adopt_orphans()

    def _notice(self, pid: int, thread: _Thread, text: str) -> None:
        words = text.split()
        if text.startswith("--- SIG"):
            if thread.handled is None or words[1] in thread.handled:
                thread.track.switch_handler(entering=True)
                if thread.handled and "SA_RESETHAND" in thread.handled[words[1]]:
                    del thread.handled[words[1]]
        elif text.startswith("+++"):
            del self.threads[pid]
            self.forking.discard(pid)
            heir = words[-2] if "superseded" in words else ""
            if heir.isdecimal() and int(heir) in self.threads:
                self.threads[pid] = self.threads.pop(int(heir))
            if not self.forking:
                self.adopt_orphans()


def read_strace(text: TextIO, vocabulary: Vocabulary, program: str | None) -> Iterator[Batch]:
    """The traces in strace's output, one for each thread."""
    log, begun, number = _Log(vocabulary, Tracks(program)), "", 0
    while line := text.readline(_MAX_LINE):
        number += 1
        if "strace: " in line and (remark := REMARK.search(line)) and " = " not in remark[0]:
            begun += line[: remark.start()]  # strace interrupts its own lines
            continue
        line, begun = begun + line, ""
        if line[-2:].isspace() or line[-1] != "\n":
            line = line.rstrip() + "\n"
        match = LINE.match(line)
        if match and (match[4] or " = " in line or line.endswith("...>\n")):
            try:
                log.take(match)
            except KeyError as error:
                raise BadTraceError(number, f"{error!s:.40} is not a call", _HINT) from None
        elif line.startswith("% time") or (match and not text.read(1)):
            break  # the summary of -C, or a last line that was cut
        elif line.strip():
            raise BadTraceError(number, "it is not a line of strace's", _HINT)
    log.adopt_orphans()
    yield log.tracks.batch()

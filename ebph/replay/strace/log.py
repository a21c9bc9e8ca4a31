"""Building each thread's trace from strace's lines."""

import dataclasses
from collections import OrderedDict, deque
from dataclasses import dataclass

from ebph.model.calls import code_of
from ebph.replay.strace.lines import HINT, Line, first_string, has_flag, new_pid, successor_in
from ebph.replay.strace.omissions import Omissions
from ebph.replay.strace.signals import Handlers
from ebph.replay.traces import FORKS, BadTraceError, Batch, Track, Tracks, Vocabulary

EXECS = frozenset(("execve", "execveat"))
_EXITS = frozenset(("exit", "exit_group"))
_TRAMPOLINES = frozenset(("uretprobe", "uprobe"))
_SPECIAL = FORKS | EXECS | _EXITS | _TRAMPOLINES
_SPECIAL |= {"rt_sigaction", "rt_sigreturn", "sigreturn", "restart_syscall", "???"}
_CLONE_THREAD = 0x10000
_UNNAMED = 0  # on a terminal, strace gives no PID while it traces only one thread
_MAX_WAITING_BYTES, _BYTES_OF_A_LINE = 256 << 20, 256


@dataclass(slots=True)
class _Process:
    pid: int
    handlers: Handlers
    predates_log: bool = False
    over: bool = False


@dataclass(slots=True)
class _Thread:
    pid: int
    track: Track
    process: _Process
    unfinished: str = ""
    restart: int = 0
    exited: bool = False


class Log:
    """The threads of one run of strace. Each thread's lines must come in their order."""

    def __init__(self, vocabulary: Vocabulary, program: str | None, omissions: Omissions) -> None:
        self._vocabulary = vocabulary
        self._tracks = Tracks(program)
        self._threads: dict[int, _Thread] = {}
        self._by_age: deque[_Thread] = deque()
        """A line with no PID belongs to the oldest thread that has not exited."""
        self._forking: set[int] = set()
        self._executing: _Thread | None = None
        self._early: OrderedDict[int, list[Line]] = OrderedDict()
        """The lines of children whose parents have not returned yet."""
        self._early_bytes = 0
        self._due: deque[Line] = deque()
        self._began_with_exec: bool | None = None
        self._omissions = omissions
        self.children: list[int] = []
        """The PIDs that the last line forked."""

    def take(self, line: Line) -> None:
        """Follow the next line."""
        self.children, self._omissions.went_on = [], True
        self._follow(line)
        if self._early or self._due:
            self._catch_up(at_end=False)

    def finish(self) -> Batch:
        """The traces, after the last line."""
        self._catch_up(at_end=True)
        self._threads.clear()
        self._by_age.clear()
        return self._tracks.batch()

    # Finding the thread of a line

    def _catch_up(self, *, at_end: bool) -> None:
        """Handle the deferred lines whose fork has returned, or all if no fork is pending."""
        while self._due or (self._early and (at_end or not self._forking)):
            if self._due:
                self._follow(self._due.popleft())
            else:
                self._forking.clear()
                self._release(self._early.popitem(last=False)[1])

    def _release(self, lines: list[Line]) -> None:
        self._early_bytes -= sum(len(line.text) + _BYTES_OF_A_LINE for line in lines)
        self._due.extendleft(reversed(lines))

    def _thread_of(self, line: Line) -> _Thread | None:
        """The thread of a line; None if that is not known yet, or if it does not matter."""
        if not line.pid:
            threads = self._by_age
            while len(threads) > 1 and (threads[0].exited or threads[0].process.over):
                threads.popleft()
            thread = threads[0] if threads else None
        else:
            self._omissions.has_pids = True
            thread = self._threads.get(line.pid)
        if thread and thread.exited and line.name and not line.resumed:
            self._threads.pop(thread.pid, None)  # with -qq, nothing else says that its PID is free
            thread = None
        return thread or self._newcomer(line)

    def _newcomer(self, line: Line) -> _Thread | None:
        pid, first = line.pid, self._threads.get(_UNNAMED)
        resumes_unseen_call = line.resumed and pid not in self._early
        if first and pid and (resumes_unseen_call or not self._forking):
            self._threads[pid] = self._threads.pop(_UNNAMED)
            first.pid = first.track.tid = first.process.pid = pid
            if _UNNAMED in self._forking:
                self._forking ^= {_UNNAMED, pid}
            return first
        if self._forking and pid:
            self._early.setdefault(pid, []).append(line)
            self._early_bytes += len(line.text) + _BYTES_OF_A_LINE
            if self._early_bytes > _MAX_WAITING_BYTES:
                message = "too many lines wait for a fork to return"
                raise BadTraceError(line.number, message, "Trace with -ff, into a folder.")
            return None
        if self._began_with_exec is None:
            self._began_with_exec = line.name in EXECS
        self._omissions.any_orphan |= self._began_with_exec and line.name not in EXECS
        return self._add(pid, None, _Process(pid, Handlers(), predates_log=True))

    def _add(self, pid: int, parent: Track | None, process: _Process) -> _Thread:
        thread = self._threads[pid] = _Thread(pid, self._tracks.begin(pid, parent), process)
        self._by_age.append(thread)
        return thread

    def _supersede(self, leader: _Thread, successor: _Thread | None, pid: int) -> _Thread:
        """A thread that executes a program takes its leader's place, and its PID."""
        if not successor or successor is leader:
            successor, pid = leader, pid or leader.process.pid
        else:
            leader.exited, pid = True, leader.pid
        self._threads.pop(successor.pid, None)
        self._threads[pid], successor.pid = successor, pid
        return successor

    # Applying a line to its thread

    def _follow(self, line: Line) -> None:
        thread, omissions = self._thread_of(line), self._omissions
        if not thread:
            return
        _, _, name, resumed, text, result = line
        omissions.silent_children.discard(thread.pid if name else line.pid)
        omissions.ended = text.startswith("+++ exited")
        if not name:
            self._notice(thread, line)
            return
        try:
            code = 0 if name == "???" else self._vocabulary[name]
        except KeyError:
            raise BadTraceError(line.number, f"{name[:40]!r} is not a call", HINT) from None
        omissions.calls.add(name.lower())
        if name.startswith("open"):
            omissions.take_open(text)
        failed = bool(result and result.startswith("-1 "))
        omissions.failures += failed
        omissions.any_success |= not failed
        if result is None:
            thread.unfinished = text
            self._forking.update([thread.pid] if name in FORKS else [])
            self._executing = thread if name in EXECS else self._executing
            return
        if name in _SPECIAL or result.startswith("?"):
            if resumed and name in EXECS and not thread.unfinished.startswith(name):
                thread = self._supersede(thread, self._executing, line.pid)
            self._special(thread, line, code, thread.unfinished + text if resumed else text, result)
        else:
            thread.track.call(code)
        thread.unfinished = ""

    def _special(self, thread: _Thread, line: Line, code: int, text: str, result: str) -> None:
        name, succeeded = line.name, result.partition(" ")[0] == "0"
        self._forking.discard(thread.pid)
        if name == "restart_syscall":
            code, thread.restart = thread.restart, 0
        if name.endswith("sigreturn"):
            expected = thread.track.leave_handler() or thread.process.predates_log
            if not (expected or "ENOSYS" in result or self._omissions.stray_sigreturn):
                self._omissions.stray_sigreturn = line.number
        elif name in _TRAMPOLINES and not result.startswith(("-1 EPROTO", "-1 ENXIO")):
            pass  # the kernel's trampoline made it; a program that tries gets those errors
        elif result.startswith("?"):
            thread.restart = code if "RESTARTBLOCK" in result else thread.restart
            self._omissions.any_cut_short |= "ERESTART" not in result
            thread.exited |= name in _EXITS
            thread.process.over |= name == "exit_group"
        elif code:
            if name in FORKS and (child := new_pid(result)):
                self._fork(thread, child, text).track.call(code)
                self._omissions.went_on = False
            elif name in EXECS and succeeded:
                self._tracks.execute(thread.track, first_string(text))
                thread.process.over, thread.process = True, _Process(thread.pid, Handlers(0))
                code = code_of("execve")
            elif name == "rt_sigaction" and succeeded:
                thread.process.handlers.take_sigaction(text)
            thread.track.call(code)

    def _fork(self, parent: _Thread, pid: int, text: str) -> _Thread:
        process = parent.process
        if not has_flag(text, "CLONE_THREAD", _CLONE_THREAD):
            process = _Process(pid, dataclasses.replace(process.handlers), process.predates_log)
        self.children.append(pid)
        self._omissions.silent_children.add(pid)
        self._release(self._early.pop(pid, []))
        return self._add(pid, parent.track, process)

    def _notice(self, thread: _Thread, line: Line) -> None:
        text = line.text
        if text.startswith("--- SIG"):
            if thread.process.handlers.deliver(text[4:20]):
                thread.track.enter_handler()
            else:  # the log may lack the handler's sigaction; a sigreturn would reveal it
                thread.track.suspect_handler()
        elif successor := successor_in(line):
            self._supersede(thread, self._threads.get(successor), line.pid)
        elif text.startswith("+++"):
            self._forking.discard(thread.pid)
            # With no PID, the notice may be of a thread that we already count as exited.
            if line.pid or not (self._omissions.any_cut_short and "exited" in text):
                thread.exited = True
                self._threads.pop(thread.pid, None)

"""Signs that strace was told to leave something out. Pairs across such gaps would be false."""

from dataclasses import dataclass, field

from ebph.replay.traces import FORKS, BadTraceError

_OR_PARTIAL = "or give --partial to take the calls as they are."
_PROCESS_CALLS = FORKS | {"execve", "execveat", "exit", "exit_group", "wait4", "waitid", "waitpid"}
_PROCESS_CALLS |= {"kill", "tkill", "tgkill", "pidfd_send_signal", "rt_sigqueueinfo"}
_LOADER_CACHE, _C_LIBRARY = '"/etc/ld.so.cache"', '/libc.so.6"'
# What glibc's loader calls, each by any of its names, before it opens the C library and after.
_LOADER_FIRST = "execve execveat", "brk", "access faccessat", "mmap mmap2", "close"
_LOADER_THEN = "read", "mprotect", "newfstatat fstat fstat64 statx"
# It sets the thread pointer by a call, but not on arm64, which also has no `access`.
_SETS_THREAD_POINTER = "arch_prctl set_thread_area set_tls"


@dataclass
class Omissions:
    """The facts about a log, so far, that can show that something was filtered out."""

    calls: set[str] = field(default_factory=set)
    has_pids: bool = False
    failures: int = 0
    any_success: bool = False
    any_cut_short: bool = False
    """Whether some call never returned, as the last one of a process does."""
    ended: bool = False
    """Whether the last line says that a process exited."""
    stray_sigreturn: int = 0
    """The first line with the end of a signal handler whose start is not in the log."""
    silent_children: set[int] = field(default_factory=set)
    """The children that were forked but have no line of their own."""
    went_on: bool = False
    """Whether any line came after the last fork."""
    any_orphan: bool = False
    """Whether a process appeared without a fork, although the log began with an exec."""
    _opened_cache: bool = False
    _loader_ran: bool = False

    def take_open(self, text: str) -> None:
        """Follow a call that opens a file."""
        self._opened_cache |= _LOADER_CACHE in text
        self._loader_ran |= self._opened_cache and _C_LIBRARY in text

    def check(self, *, follows_forks: bool) -> None:
        """Refuse a log that lacks calls, signals or, unless `follows_forks`, its children."""
        if sign := self._sign_of_filter():
            message = f"strace left out calls, as with -e trace=, -P, -z or -Z: {sign}"
            raise BadTraceError(0, message, f"Trace again without a filter, {_OR_PARTIAL}")
        if self.stray_sigreturn:
            message = (
                "strace left out signals, as with -e signal=: a handler returns without a signal"
            )
            hint = f"Trace again without a filter, {_OR_PARTIAL}"
            raise BadTraceError(self.stray_sigreturn, message, hint)
        if not self.silent_children:
            return
        message = f"it has no calls of the child {min(self.silent_children)}"
        if self.any_orphan:
            hint = f"In a PID namespace, give strace --decode-pids=pidns, {_OR_PARTIAL}"
            raise BadTraceError(0, message, hint)
        if not follows_forks and self.went_on:
            hint = f"Trace with -f, name all the files of -ff together, {_OR_PARTIAL}"
            raise BadTraceError(0, message, hint)

    def _sign_of_filter(self) -> str | None:
        if self.ended and self.calls and not self.any_cut_short:
            return "a process exits, but not by a call"
        if self.failures > 1 and not self.any_success:
            return "every call failed"
        if "execve" in self.calls and self.any_cut_short and self.calls <= _PROCESS_CALLS:
            return "it has only those that start and end processes"
        then = [*_LOADER_THEN, _SETS_THREAD_POINTER] if "access" in self.calls else _LOADER_THEN
        expected = [*_LOADER_FIRST, *then] if self.any_cut_short else _LOADER_FIRST
        for names in map(str.split, expected if self._loader_ran else ()):
            if self.calls.isdisjoint(names):
                return f"the C library is loaded, but there is no {names[0]}"
        return None

"""Which signals run a handler. strace shows every signal, but only a handler empties the window."""

import re
import signal
from dataclasses import dataclass

from ebph.replay.strace.lines import has_flag, signal_number

_SA_RESETHAND = 0x80000000
_NO_HANDLER = re.compile(r"\{sa_handler=(SIG_|NULL|(0x)?[01]\b)")
_OFTEN_IGNORED = "CHLD", "CONT", "PIPE", "STOP", "TSTP", "TTIN", "TTOU", "URG", "WINCH"
_LIKELY_HANDLED = ~sum(1 << signal.Signals[f"SIG{name}"] for name in _OFTEN_IGNORED)


@dataclass(slots=True)
class Handlers:
    """The signals that have a handler in one process, as a bit for each.

    In a process that began before the log, a signal that would have killed it is taken to have one.
    """

    handled: int = _LIKELY_HANDLED
    only_once: int = 0

    def take_sigaction(self, text: str) -> None:
        """Follow a call of rt_sigaction that succeeded."""
        name, _, action = text.partition("(")[2].partition(", ")
        if action.startswith(("NULL", "0,")):
            return
        bit = 1 << signal_number(name)
        self.handled &= ~bit
        self.only_once &= ~bit
        if not action.startswith("{"):  # -e raw and -e verbose show only its address
            self.handled |= bit & _LIKELY_HANDLED
        elif not _NO_HANDLER.match(action):
            self.handled |= bit
            self.only_once |= bit if has_flag(action, "SA_RESETHAND", _SA_RESETHAND) else 0

    def deliver(self, name: str) -> bool:
        """Take a signal, and tell whether it is known to run a handler."""
        bit = 1 << signal_number(name)
        runs = bool(self.handled & bit)
        self.handled &= ~(self.only_once & bit)
        return runs

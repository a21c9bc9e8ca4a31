"""One incident while it lasts: what its findings add up to, and how that is put in words."""

import functools
import shlex
from collections import Counter
from collections.abc import Set

from ebph.daemon.profiles.catalog import Entry
from ebph.host.cgroups import describe_cgroup
from ebph.kernel.events import Context, KernelEvent
from ebph.model import rarity
from ebph.model.calls import code_of, name_of
from ebph.model.pairs import PairSet, PairTable, add_distances, distances, is_new_step, named
from ebph.text import amount, listing, valid_unicode
from ebph.wire.protocol import Json

SEVERITIES = "low", "medium", "high"
Step = tuple[int, int]
MAX_PAIRS = 2048
MAX_PROGRAMS = 16
_BURST = 12
# What an intruder needs: to run code, reach out, gain rights, or change what is on disk.
_SENSITIVE = frozenset(
    """execve execveat fork vfork socket connect bind listen ptrace process_vm_writev memfd_create
    setuid setreuid setresuid setgid setregid setresgid capset chroot pivot_root mount unshare
    setns init_module finit_module bpf io_uring_setup chmod fchmod fchmodat chown fchownat link
    linkat symlink symlinkat mknod mknodat""".split()  # noqa: SIM905
)


def known_calls(table: PairTable) -> set[int]:
    """The calls in a testing set. Every program begins with execve, which does not count."""
    test = table.sets()[1]
    return {call for call, _ in test} | {earlier for _, earlier in test} - {code_of("execve")}


def _user_name(uid: int) -> str:
    """From the file alone: a directory service could hang the daemon."""
    try:
        with open("/etc/passwd", errors="replace") as users:
            rows = (line.split(":") for line in users)
            return next(row[0] for row in rows if row[2:3] == [str(uid)])
    except (OSError, StopIteration):
        return str(uid)


class Incident:
    """The findings of one process and of its children, under one profile."""

    def __init__(
        self, number: int, first: KernelEvent, entry: Entry, known: set[int], trained: int
    ) -> None:
        self.id = number
        self.entry = entry
        self.first = first
        self.last_time = first.time
        self.busy_until = 0
        """When its last hold is due to end."""
        self.announced: str | None = None
        """The severity that it was last reported with."""
        self.context: Context | None = None
        self.programs: list[str] = []
        self.responses: Counter[str] = Counter()
        self.recordings: list[str] = []
        self._names = entry.names() | {"sha256": entry.executable.sha256}
        self._known = known
        self._trained = trained
        self._findings: Counter[str] = Counter()
        self._telling: KernelEvent | None = None
        """The first anomaly, or the first new step if there is one."""
        self.steps: set[Step] = set()
        self._lfc = self._rare = self._score = 0
        self._new_calls: dict[str, None] = {}
        self._pairs: PairSet = {}
        self._trigrams: set[int] = set()

    def add(self, event: KernelEvent) -> None:
        """Take in an anomaly or a rare call."""
        call = event.sequence[-1]
        self.last_time = max(self.last_time, event.time)
        self._findings[event.kind] += 1
        self._lfc, self._rare = max(self._lfc, event.lfc), max(self._rare, event.rare)
        self._score = max(self._score, event.score)
        if is_new_step(event.window, call, event.missing):
            self._telling = self._telling if self.steps else event
            self.steps.add((call, event.window[0]))
        elif event.missing and not self._telling:
            self._telling = event
        if call not in self._known:
            self._new_calls[name_of(call)] = None
        if len(self._pairs) < MAX_PAIRS:
            add_distances(self._pairs, event.window, call, event.missing)
        if event.rare:
            self._trigrams.add(rarity.slot_of(event.window, call))

    def ran(self, program: str) -> None:
        """Take in an exec."""
        if len(self.programs) < MAX_PROGRAMS and program not in self.programs:
            self.programs.append(program)

    def is_drift(self, drift_after: int, reported: Set[Step]) -> bool:
        """Whether it is only a busy program taking known or reported steps in a new order."""
        telling = not self.steps <= reported or self._findings["rare_call"] or self.responses
        return self._trained >= drift_after and self.severity == "low" and not telling

    @property
    def severity(self) -> str:
        """One of SEVERITIES."""
        signs = [bool(self._new_calls), bool(self.programs), self._lfc > _BURST]
        if _SENSITIVE & self._new_calls.keys() or (self.programs and sum(signs) > 1):
            return "high"
        return "medium" if any(signs) else "low"

    def _reason(self) -> str:
        history = f"in {amount(self._trained)} calls"
        if self._new_calls:
            calls = sorted(self._new_calls, key=lambda call: call not in _SENSITIVE)
            deed = f"called {listing(calls)}, which it never did {history}"
        elif event := self._telling:
            distance = distances(event.missing)[0]
            call, earlier = name_of(event.sequence[-1]), name_of(event.window[distance - 1])
            when = "right" if distance == 1 else f"{distance} calls"
            deed = f"called {call} {when} after {earlier}, which it never did {history}"
        else:
            deed = f"made {self._rare} of 128 calls in orders that were rare {history}"
        sequel = (
            f", and then called execve to run {listing(self.programs)}" if self.programs else ""
        )
        name, comm = (
            str(self._names["comm"]),
            valid_unicode(self.context.comm) if self.context else "",
        )
        return f"{name if name.startswith(comm) else f'{comm} ({name})'} {deed}{sequel}"

    @functools.cached_property
    def _user(self) -> str:
        return _user_name(self.first.uid)

    def record(self, wall_offset: float) -> Json:
        """All that is known, as it is stored."""
        first, (_, arguments, ancestors) = self.first, self.context or ("", [], [])
        return {
            "id": self.id,
            "time": round(first.time / 1e9 + wall_offset, 6),
            "last_time": round(self.last_time / 1e9 + wall_offset, 6),
            "severity": self.severity,
            "reason": self._reason(),
            **self._names,
            **{name: getattr(first, name) for name in ("pid", "tid", "ppid", "uid")},
            "user": self._user,
            "cmdline": valid_unicode(shlex.join(arguments)),
            "ancestry": [{"pid": pid, "comm": valid_unicode(comm)} for pid, comm in ancestors],
            **describe_cgroup(valid_unicode(first.path)),
            "anomalies": self._findings["anomaly"],
            "rare_calls": self._findings["rare_call"],
            "lfc": self._lfc,
            "score": self._score,
            "new_calls": list(self._new_calls),
            "programs": list(self.programs),
            "responses": dict(self.responses),
            "accepted": None,
            "pairs": named(self._pairs),
            "trigrams": sorted(self._trigrams),
            "recordings": list(self.recordings),
        }

"""The table of workloads, by name and by origin, and the kernel's access policy for each."""

import itertools
import secrets
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ebph.daemon.containers import Container
from ebph.daemon.outputs import Health
from ebph.daemon.profiles import is_listed
from ebph.kernel.accesses import Accesses, AccessPolicy
from ebph.kernel.monitor import boot_time
from ebph.model.baselines.access import KINDS, Kind, WorkloadKind
from ebph.model.baselines.baseline import Baseline
from ebph.model.baselines.patterns.programs import Runnable
from ebph.model.changes.cases import Activity, Habits
from ebph.model.changes.expected import Expected
from ebph.model.changes.phases import Phases
from ebph.model.eviction import Item, to_evict
from ebph.model.grouping import SECOND
from ebph.model.state import Response
from ebph.model.workloads.containers import ExecSession
from ebph.model.workloads.lineage import lineage
from ebph.model.workloads.logins import Session
from ebph.model.workloads.naming import NOTIFIER_UNITS, ONE_OFF, USERS_PREFIX
from ebph.settings.fields import Settings
from ebph.text import valid_unicode

MAX_WORKLOADS = 2000
"""Past this, an idle workload is evicted. If none can be, the new one has no baseline."""
_KEPT_FOR_ROOT = 250
"""How many of those slots are reserved: other users' process trees cannot take them."""
_STALE_SECONDS = 90 * 86400
"""How long a checked workload must be idle before it can be evicted for one of root's."""
_EVICTION_BATCH = 100
"""How many workloads are chosen for eviction at a time, since choosing scans the whole table."""
_OF_ANY_USER = "tree", "job"
_VERSIONED = "tree", "job", "container"
_ALWAYS_SENT = frozenset[Kind](("run", "write"))
"""These kinds are sent even when they are open, because the first-minute rules still apply."""


def _new_salt() -> int:
    return secrets.randbits(64) | 1


@dataclass(eq=False)
class Workload:
    """A baseline, with the state that the daemon keeps for it in memory."""

    baseline: Baseline
    number: int
    last_alive: float
    salt: int = field(default_factory=_new_salt)
    """Hashed into the kernel's cache entries. Changing it makes the kernel send every access again.

    It changes after an operator's change, when one of the workload's incidents is closed or
    dropped, and once an hour.
    """
    origins: set[int] = field(default_factory=set)
    runnable: list[Runnable] = field(default_factory=list)
    """The allowed programs that are now in the kernel's map."""
    pending_starts: int = 0
    """Starts that were counted in origins since freed, and not yet passed to the baseline."""
    belongs_to_root: bool = False
    """Root started or imported it. For a tree loaded from disk, false until root runs it."""
    activity: Activity = field(default_factory=Activity)
    habits: Habits | None = None
    declared: tuple[str, ...] | None = None
    """The folders that its unit declares. None until systemd has been asked."""
    expected: Expected = field(default_factory=Expected)

    def __post_init__(self) -> None:
        self.phases = Phases(self.baseline, boot_time() / SECOND)


def _is_learning(workload: Workload) -> bool:
    """Whether evicting a workload loses nothing: no kind is checked yet, or it has no habit."""
    if workload.baseline.workload_kind == "login":
        return not (workload.baseline.entries() or any(workload.baseline.departures))
    return not (workload.baseline.locked or workload.baseline.kinds_that_are("watching"))


class Login(NamedTuple):
    """The user who logged in, and the session."""

    uid: int
    session: Session


@dataclass(eq=False)
class Binding:
    """The workload and container of an origin, and its kernel counters as last read."""

    workload: Workload | None
    """None if there was no room for it."""
    container: Container | None = None
    exec_session: ExecSession | None = None
    """The command that entered the container, if any. An exec session's accesses are not learnt."""
    login: Login | None = None
    is_awaited: bool = False
    """The workload is not known yet, because the container's description is still being read."""
    lasts_with: str | None = None
    """A container's ID. When that container ends, the origin can be freed."""
    salt: int = field(default_factory=_new_salt)
    """Gives an exec session or a login cache entries of its own in the kernel."""
    supervises: bool = False
    """It is a supervisor, which the kernel side may know only as an interpreter."""
    starts: int = 0
    missed: dict[Kind, int] = field(default_factory=dict)


class Catalog:
    """Every workload. If there are too many, an idle one that is learning is evicted."""

    def __init__(self, accesses: Accesses, health: Health, settings: Settings) -> None:
        self._accesses = accesses
        self._health = health
        self._numbers = itertools.count(1)
        self._by_name: dict[str, Workload] = {}
        self._by_lineage: dict[tuple[str, WorkloadKind], Workload] = {}
        self._eviction_queue: list[tuple[Workload, float]] = []
        """The workloads to evict next, in reverse order, each with its `last_alive`."""
        self.bindings: dict[int, Binding] = {}
        self.alive: set[Workload] = set()
        """The workloads that had processes at the last scan, or have started since."""
        self.in_phases: set[Workload] = set()
        """The workloads with a phase that has taught something, and has not been logged."""
        self.inherited: list[tuple[str, str]] = []
        """The name of each workload that began with another's baseline, and that one's name."""
        self.protect = settings.protect
        self.is_full = False
        """There was no room for the latest of root's new workloads."""

    def __iter__(self) -> Iterator[Workload]:
        return iter(list(self._by_name.values()))

    def __len__(self) -> int:
        return len(self._by_name)

    def get(self, name: str) -> Workload | None:
        """The workload with exactly this name."""
        return self._by_name.get(name)

    def named(self, name: str, kind: WorkloadKind, user: int = 0) -> Workload | None:
        """Find a workload by name, or create it for `user` if there is room.

        A new version of a tree or an image starts with a copy of the previous version's baseline.
        """
        if kind == "unit" and name in NOTIFIER_UNITS:
            return None
        name = valid_unicode(name)
        if (other := self.get(name)) and other.baseline.workload_kind != kind:
            name = f"{name} ({kind})"
        belongs_to_root = user == 0
        if not (workload := self.get(name)) and self._make_room(for_root=belongs_to_root):
            earlier = self._by_lineage.get((lineage(name), kind)) if kind in _VERSIONED else None
            baseline = (
                earlier.baseline.for_next_version(name)
                if earlier
                else Baseline(name, kind, time.time())
            )
            if kind == "job" and name.endswith(f":{ONE_OFF}"):
                baseline.never_settle("each of its jobs is different")
            if (workload := self.add(baseline)) and earlier:
                self.inherited.append((name, earlier.baseline.name))
        if workload:
            workload.belongs_to_root |= belongs_to_root
            self._by_lineage[lineage(name), kind] = workload
        else:
            self._health.counts["workloads_refused"] += 1
        return workload

    def add(self, baseline: Baseline) -> Workload | None:
        """Add a baseline with a new name. Returns None if there is no room."""
        if len(self) >= MAX_WORKLOADS and not self._make_room(for_root=True):
            return None
        workload = Workload(baseline, next(self._numbers), baseline.created)
        workload.belongs_to_root = not (
            baseline.workload_kind in _OF_ANY_USER or baseline.name.startswith(USERS_PREFIX)
        )
        self._by_name[baseline.name] = workload
        key = lineage(baseline.name), baseline.workload_kind
        if key not in self._by_lineage or self._by_lineage[key].last_alive < workload.last_alive:
            self._by_lineage[key] = workload
        self.update_kernel(workload)
        return workload

    def remove(self, workload: Workload) -> None:
        """Remove a workload. The caller must unbind or rebind its origins."""
        baseline = workload.baseline
        del self._by_name[baseline.name]
        key = lineage(baseline.name), baseline.workload_kind
        if self._by_lineage.get(key) is workload:
            del self._by_lineage[key]
        self.alive.discard(workload)
        self.is_full = False
        self._accesses.allow(workload.number, [], workload.runnable)

    def bind(self, origin: int, binding: Binding) -> None:
        """Bind an origin. Without a workload, only the programs that it runs are checked."""
        self.unbind(origin)
        self.bindings[origin] = binding
        if workload := binding.workload:
            workload.origins.add(origin)
            self.alive.add(workload)
        if not binding.is_awaited:
            self._set_policy(origin, self._policy(workload))

    def rebind(self, origin: int, workload: Workload | None) -> None:
        """Move an origin to another workload, keeping its counters."""
        binding = self.bindings[origin]
        self.unbind(origin)
        binding.workload, binding.is_awaited = workload, False
        self.bind(origin, binding)

    def bind_like(self, origin: int, other: int, lasts_with: str | None = None) -> None:
        """Bind an origin to the same workload, container and session as another origin."""
        like = self.bindings.get(other) or Binding(None)
        same = like.workload, like.container, like.exec_session, like.login
        self.bind(origin, Binding(*same, lasts_with=lasts_with))

    def unbind(self, origin: int) -> None:
        """Forget an origin."""
        if (binding := self.bindings.pop(origin, None)) and binding.workload:
            binding.workload.origins.discard(origin)

    def take_starts(self, origin: int) -> int:
        """How many times an origin's workload has started in that origin since the last call."""
        binding = self.bindings[origin]
        before, binding.starts = binding.starts, self._accesses.origins.starts(origin)
        return 0 if binding.exec_session else binding.starts - before

    def workload_of(self, origin: int) -> Workload | None:
        """The workload that an origin is bound to."""
        binding = self.bindings.get(origin)
        return binding.workload if binding else None

    def is_protected(self, baseline: Baseline) -> bool:
        """Whether the setting `protect` lists the program that a workload is named after."""
        return is_listed(baseline.name, self.protect)

    def update_kernel(self, workload: Workload, *, resend: bool = False) -> None:
        """Write a workload's policy to the kernel. `resend` invalidates its cached accesses."""
        if resend:
            workload.salt = _new_salt()
        before = workload.runnable
        workload.runnable = workload.baseline.runnable() if self.refuses(workload) else []
        self._accesses.allow(workload.number, workload.runnable, [])
        policy = self._policy(workload)
        for origin in workload.origins:
            self._set_policy(origin, policy)
        self._accesses.allow(workload.number, workload.runnable, before)

    def resend_unowned(self) -> None:
        """Make the kernel send again the programs that origins without a workload run."""
        for origin, binding in self.bindings.items():
            if not (binding.workload or binding.is_awaited):
                self._accesses.origins.set_policy(origin, self._policy(None))

    def _set_policy(self, origin: int, policy: AccessPolicy) -> None:
        """Write an origin's policy. An exec session is checked only for `run` and `privilege`."""
        if (binding := self.bindings[origin]).exec_session:
            unchecked = frozenset(KINDS) - {"run", "privilege"}
            policy = AccessPolicy(
                policy.salt ^ binding.salt | 1, unchecked, has_image=policy.has_image
            )
        elif binding.login:  # each session's acts are listed
            policy = policy._replace(salt=policy.salt ^ binding.salt | 1)
        self._accesses.origins.set_policy(origin, policy._replace(supervises=binding.supervises))

    def refuses(self, workload: Workload) -> bool:
        """Whether a response of `enforce` would refuse programs outside the baseline."""
        baseline = workload.baseline
        is_locked = baseline.status("run") == "locked" and baseline.workload_kind != "login"
        return is_locked and not self.is_protected(baseline)

    def _policy(self, workload: Workload | None) -> AccessPolicy:
        if not workload:
            return AccessPolicy(_new_salt(), unchecked=frozenset(KINDS) - {"run"})
        if workload.baseline.workload_kind == "login":
            return AccessPolicy(workload.salt, unchecked={"load", "connect"}, is_login=True)
        refuses = self.refuses(workload)
        return AccessPolicy(
            workload.salt,
            unchecked=set(workload.baseline.kinds_that_are("open")) - _ALWAYS_SENT,
            watched=set(workload.baseline.kinds_that_are("watching")),
            locked_as=workload.number if refuses else 0,
            response=workload.baseline.response if refuses else Response.DEFAULT,
            has_image=workload.baseline.workload_kind == "container",
            usual_levels=workload.baseline.usual_levels(),
        )

    def _make_room(self, *, for_root: bool) -> bool:
        """Evict a workload if the table is full, and return whether there is room now."""
        if len(self) < MAX_WORKLOADS - (0 if for_root else _KEPT_FOR_ROOT):
            return True
        victim = self._next_queued(for_root=for_root) or self._first_to_evict(for_root=for_root)
        if not victim:
            self.is_full |= for_root
            return False
        self.remove(victim)
        for origin in list(victim.origins):
            self.unbind(origin)
            self._accesses.origins.disown(origin)
        self._health.counts["baselines_evicted"] += 1
        return True

    def _next_queued(self, *, for_root: bool) -> Workload | None:
        """The next workload in the eviction queue that still exists, is idle and is learning."""
        while self._eviction_queue:
            workload, last_alive = self._eviction_queue.pop()
            is_idle = workload not in self.alive and workload.last_alive == last_alive
            may_go = (
                is_idle and _is_learning(workload) and (for_root or not workload.belongs_to_root)
            )
            if may_go and self.get(workload.baseline.name) is workload:
                return workload
        return None

    def _first_to_evict(self, *, for_root: bool) -> Workload | None:
        """Choose an idle workload to evict, and refill the eviction queue.

        Other users' workloads are evicted before root's. A checked workload is evicted last, only
        to make room for one of root's, and only if it is unlocked and idle for `_STALE_SECONDS`.
        """
        long_ago, candidates = time.time() - _STALE_SECONDS, {}
        for it in self._by_name.values():
            if it in self.alive or (it.belongs_to_root and not for_root):
                continue
            if _is_learning(it):
                candidates[it] = Item(None, None, tier=it.belongs_to_root, worth=it.last_alive)
            elif for_root and it.last_alive < long_ago and not it.baseline.locked:
                candidates[it] = Item(None, None, tier=2, worth=it.last_alive)
        batch = to_evict(candidates, len(candidates) - _EVICTION_BATCH)
        self._eviction_queue = [(it, it.last_alive) for it in reversed(batch[1:])]
        return batch[0] if batch else None

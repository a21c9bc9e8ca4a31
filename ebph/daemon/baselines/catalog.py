"""The workloads by name and by origin, and the policy that the kernel side has for each."""

import itertools
import secrets
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from ebph.daemon.containers import Container
from ebph.daemon.outputs import Health
from ebph.daemon.profiles import is_listed
from ebph.kernel.accesses import Accesses, AccessPolicy
from ebph.model.baselines.access import KINDS, Kind, WorkloadKind
from ebph.model.baselines.baseline import Baseline
from ebph.model.baselines.patterns.programs import Runnable
from ebph.model.eviction import Item, to_evict
from ebph.model.state import Response
from ebph.model.workloads.containers import ExecSession
from ebph.model.workloads.lineage import lineage
from ebph.settings.fields import Settings
from ebph.text import valid_unicode

MAX_WORKLOADS = 2000
_KEPT_FOR_ROOT = 250
"""Places that the trees of other users cannot take."""
_STALE_SECONDS = 90 * 86400
"""How long a checked workload must have been idle before one of root's may take its place."""
_EVICTION_BATCH = 100
"""How many workloads are lined up to give way at once, as choosing means going through all."""
_ALWAYS_SENT = frozenset[Kind](("run", "write"))
"""The table of the first minute applies to these, even once they are open."""


def _new_salt() -> int:
    return secrets.randbits(64) | 1


@dataclass(eq=False)
class Workload:
    """A baseline in the daemon's hands."""

    baseline: Baseline
    number: int
    last_alive: float
    salt: int = field(default_factory=_new_salt)
    origins: set[int] = field(default_factory=set)
    runnable: list[Runnable] = field(default_factory=list)
    """What the kernel side has been told that it may run."""
    pending_starts: int = 0
    """How often it began in origins that are gone, which its baseline is yet to hear."""
    belongs_to_root: bool = False
    """Root has started or imported it. Of a saved tree, that is not known until it runs."""


def _is_learning(workload: Workload) -> bool:
    """Whether nothing of a workload is checked yet, so that to evict it blinds ebpH to nothing."""
    return not (workload.baseline.locked or workload.baseline.kinds_that_are("watching"))


@dataclass(eq=False)
class Binding:
    """An origin, with its counts as they were last read."""

    workload: Workload | None
    """None for a login, and for a workload that there was no room for."""
    container: Container | None = None
    exec_session: ExecSession | None = None
    """The command by which its processes entered the container. What they do is no habit."""
    is_login: bool = False
    is_awaited: bool = False
    """Its workload is not known yet, as its container is being read about."""
    lasts_with: str | None = None
    """The ID of the container after whose end no process will enter it again."""
    salt: int = field(default_factory=_new_salt)
    """Gives an exec session cache entries of its own in the kernel."""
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
        """Idle workloads that are learning, with their `last_alive`. The longest idle is last."""
        self.bindings: dict[int, Binding] = {}
        self.alive: set[Workload] = set()
        """Those that had processes when last counted, or have begun since."""
        self.protect = settings.protect
        self.is_full = False
        """The last workload that needed room got none."""

    def __iter__(self) -> Iterator[Workload]:
        return iter(list(self._by_name.values()))

    def __len__(self) -> int:
        return len(self._by_name)

    def get(self, name: str) -> Workload | None:
        """The workload with exactly this name."""
        return self._by_name.get(name)

    def named(self, name: str, kind: WorkloadKind, user: int = 0) -> Workload | None:
        """The workload of a user's process, which is made if there is room.

        A tree whose path has a new version in it begins with the baseline of the one before.
        """
        name = valid_unicode(name)
        if (other := self.get(name)) and other.baseline.workload_kind != kind:
            name = f"{name} ({kind})"
        belongs_to_root = kind != "tree" or user == 0
        if not (workload := self.get(name)) and self._make_room(for_root=belongs_to_root):
            earlier = self._by_lineage.get((lineage(name), kind)) if kind != "unit" else None
            workload = self.add(
                earlier.baseline.for_next_version(name)
                if earlier
                else Baseline(name, kind, time.time())
            )
        if workload:
            workload.belongs_to_root |= belongs_to_root
            self._by_lineage[lineage(name), kind] = workload
        else:
            self._health.counts["workloads_refused"] += 1
        return workload

    def add(self, baseline: Baseline) -> Workload | None:
        """Take in a baseline whose name is new, if there is room."""
        if len(self) >= MAX_WORKLOADS and not self._make_room(for_root=True):
            return None
        workload = Workload(baseline, next(self._numbers), baseline.created)
        workload.belongs_to_root = baseline.workload_kind != "tree"
        self._by_name[baseline.name] = workload
        key = lineage(baseline.name), baseline.workload_kind
        if key not in self._by_lineage or self._by_lineage[key].last_alive < workload.last_alive:
            self._by_lineage[key] = workload
        self.update_kernel(workload)
        return workload

    def remove(self, workload: Workload) -> None:
        """Drop a workload. Its origins are left to whoever calls this."""
        baseline = workload.baseline
        del self._by_name[baseline.name]
        key = lineage(baseline.name), baseline.workload_kind
        if self._by_lineage.get(key) is workload:
            del self._by_lineage[key]
        self.alive.discard(workload)
        self.is_full = False
        self._accesses.allow(workload.number, [], workload.runnable)

    def bind(self, origin: int, binding: Binding) -> None:
        """Count an origin's accesses as a workload's from now on, or else as a login's."""
        self.unbind(origin)
        self.bindings[origin] = binding
        if workload := binding.workload:
            workload.origins.add(origin)
            self.alive.add(workload)
        if not binding.is_awaited:
            self._set_policy(origin, self._policy(workload))

    def rebind(self, origin: int, workload: Workload | None) -> None:
        """Move an origin to another workload, with its counts so far."""
        binding = self.bindings[origin]
        self.unbind(origin)
        binding.workload, binding.is_awaited = workload, False
        self.bind(origin, binding)

    def bind_like(self, origin: int, other: int, lasts_with: str | None = None) -> None:
        """Count an origin's accesses as those of another are counted."""
        like = self.bindings.get(other) or Binding(None)
        same = like.workload, like.container, like.exec_session, like.is_login
        self.bind(origin, Binding(*same, lasts_with=lasts_with))

    def unbind(self, origin: int) -> None:
        """Forget an origin."""
        if (binding := self.bindings.pop(origin, None)) and binding.workload:
            binding.workload.origins.discard(origin)

    def take_starts(self, origin: int) -> int:
        """How often its workload has begun in an origin since the last call."""
        binding = self.bindings[origin]
        before, binding.starts = binding.starts, self._accesses.origins.starts(origin)
        return 0 if binding.exec_session else binding.starts - before

    def workload_of(self, origin: int) -> Workload | None:
        """The workload that an origin is bound to."""
        binding = self.bindings.get(origin)
        return binding.workload if binding else None

    def is_protected(self, baseline: Baseline) -> bool:
        """Whether `protect` lists the program that a workload is named by."""
        return is_listed(baseline.name, self.protect)

    def update_kernel(self, workload: Workload, *, resend: bool = False) -> None:
        """Tell the kernel side how a baseline stands. `resend` has it send every access again."""
        if resend:
            workload.salt = _new_salt()
        before = workload.runnable
        workload.runnable = workload.baseline.runnable() if self.refuses(workload) else []
        self._accesses.allow(workload.number, workload.runnable, [])
        policy = self._policy(workload)
        for origin in workload.origins:
            self._set_policy(origin, policy)
        self._accesses.allow(workload.number, workload.runnable, before)

    def resend_logins(self) -> None:
        """Have the kernel side send again what logins run."""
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
        self._accesses.origins.set_policy(origin, policy)

    def refuses(self, workload: Workload) -> bool:
        """Whether a workload is kept to its programs, if its response is `enforce`."""
        baseline = workload.baseline
        return baseline.status("run") == "locked" and not self.is_protected(baseline)

    def _policy(self, workload: Workload | None) -> AccessPolicy:
        if not workload:
            return AccessPolicy(_new_salt(), unchecked=frozenset(KINDS) - {"run"})
        refuses = self.refuses(workload)
        return AccessPolicy(
            workload.salt,
            unchecked=set(workload.baseline.kinds_that_are("open")) - _ALWAYS_SENT,
            watched=set(workload.baseline.kinds_that_are("watching")),
            locked_as=workload.number if refuses else 0,
            response=workload.baseline.response if refuses else Response.DEFAULT,
            has_image=workload.baseline.workload_kind == "container",
        )

    def _make_room(self, *, for_root: bool) -> bool:
        """Evict a workload if a new one needs that, and tell whether there is room now."""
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
        """The next one that was lined up, and has neither gone, run nor settled since."""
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
        """Choose among all idle workloads. The next few that are learning are lined up.

        Those of other users go before root's. A checked one goes last, only for one of root's,
        and only if it is stale and not locked.
        """
        long_ago, candidates = time.time() - _STALE_SECONDS, {}
        for it in self._by_name.values():
            if it in self.alive or (it.belongs_to_root and not for_root):
                continue
            if _is_learning(it):
                candidates[it] = Item(None, None, tier=it.belongs_to_root, worth=it.last_alive)
            elif for_root and it.last_alive < long_ago and not it.baseline.locked:
                candidates[it] = Item(None, None, tier=2, worth=it.last_alive)
        line = to_evict(candidates, len(candidates) - _EVICTION_BATCH)
        self._eviction_queue = [(it, it.last_alive) for it in reversed(line[1:])]
        return line[0] if line else None

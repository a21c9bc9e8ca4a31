"""The kernel's table of origins. bpf/shared/access.h says what one is."""

import ctypes
from collections.abc import Iterable, Sequence, Set
from typing import NamedTuple

from ebph.host.workloads import ProcessRole
from ebph.kernel.assets import keep_order
from ebph.kernel.commands import Commands
from ebph.kernel.layout import CONSTANTS, ENUMS, STRUCTS, column
from ebph.kernel.loader.module import Module
from ebph.model.baselines.access import KINDS, Kind
from ebph.model.state import Response

UNKNOWN, LAUNCHER = CONSTANTS["ORIGIN_UNKNOWN"], CONSTANTS["ORIGIN_LAUNCHER"]
_OURS, _KERNELS = CONSTANTS["DAEMON_ORIGINS"], CONSTANTS["KERNEL_ORIGINS"]


class AccessPolicy(NamedTuple):
    """How the kernel side is to treat a workload's accesses."""

    salt: int
    """Hashed into its cache entries, so after a change of salt every access is sent again."""
    unchecked: Set[Kind] = frozenset()
    watched: Set[Kind] = frozenset()
    locked_as: int = 0
    """Its key in the map of programs that locked workloads may run; 0 if it may run any."""
    response: Response = Response.DEFAULT
    has_image: bool = False
    """The workload is a container, so a program in an overlay's upper layer is suspicious."""
    supervises: bool = False
    """Each program that the origin runs begins a tree."""
    is_login: bool = False
    """Only what may be a sensitive act is sent."""
    usual_levels: Sequence[int] = (0,) * CONSTANTS["BURST_SORTS"]
    """For each sort of burst, how many of its levels are not sent."""


def _bits(kinds: Iterable[Kind]) -> int:
    return sum(1 << ENUMS["kind"].index(kind) for kind in kinds)


class Origins:
    """Creates and frees origins, writes their policy, and reads their counters."""

    room = _KERNELS
    """How many origins the kernel side can create."""

    def __init__(self, module: Module, commands: Commands) -> None:
        self._memory = module.memory("origins")
        self._table = (STRUCTS["origin"] * (_OURS + _KERNELS)).from_buffer(self._memory)
        self._commands = commands
        self._unused = list(range(_OURS - 1, LAUNCHER, -1))
        self.set_policy(LAUNCHER, AccessPolicy(salt=1, unchecked=frozenset(KINDS)))

    def make(self) -> int | None:
        """Allocate an origin for adopted threads. None if the table is full."""
        if not self._unused:
            return None
        index = self._unused.pop()
        self._table[index].key = index
        return index

    def place(self, tid: int, origin: int, role: ProcessRole) -> None:
        """Give a thread an origin, unless it already has one."""
        detail = origin | role.opens_logins << CONSTANTS["ADOPT_LOGINS_BIT"]
        detail |= role.is_user << CONSTANTS["ADOPT_USER_BIT"]
        detail |= role.authenticates << CONSTANTS["ADOPT_AUTHENTICATES_BIT"]
        detail |= ENUMS["runtime"].index(role.runtime) << CONSTANTS["ADOPT_RUNTIME_BIT"]
        detail |= ENUMS["manager"].index(role.manager) << CONSTANTS["ADOPT_MANAGER_BIT"]
        self._commands.send("place", tid, detail)

    def set_policy(self, origin: int, policy: AccessPolicy) -> None:
        """Write a policy. The salt goes last, so that resent accesses use the new policy."""
        fields = self._table[origin].policy
        fields.unchecked, fields.watched = _bits(policy.unchecked), _bits(policy.watched)
        fields.response = ENUMS["response"].index(policy.response.value)
        fields.has_image, fields.supervises = policy.has_image, policy.supervises
        fields.is_login, fields.usual_levels[:] = policy.is_login, policy.usual_levels
        fields.workload = policy.locked_as
        keep_order()
        fields.salt = policy.salt

    def disown(self, origin: int) -> None:
        """Clear an origin's policy, so that it is announced again when a process next enters it."""
        self.set_policy(origin, AccessPolicy(salt=0))
        self._table[origin].announced = self._table[origin].starts = 0

    def starts(self, origin: int) -> int:
        """How many processes have entered an origin by an exec, rather than by a fork."""
        return int(self._table[origin].starts)

    def missed(self, origin: int) -> dict[Kind, int]:
        """How many first sightings of each kind were not sent."""
        return dict(zip(KINDS, self._table[origin].missed, strict=False))

    def last_entered(self) -> dict[int, int]:
        """The boot time at which a process last entered each origin that the kernel side made."""
        made = self._memory[_OURS * ctypes.sizeof(STRUCTS["origin"]) :]
        times = column(made, "origin", "used_at")
        return {index: time for index, time in enumerate(times, _OURS) if time}

    def free(self, origin: int, last_entered: int = 0) -> bool:
        """Free an origin that has no threads, unless one has entered it since `last_entered`."""
        entry = self._table[origin]
        if entry.used_at != last_entered:
            return False
        blank = STRUCTS["origin"](key=entry.key)
        self._table[origin] = blank
        keep_order()
        entry.key = 0  # last, since a BPF program may reuse the entry at once
        if origin < _OURS:
            self._unused.append(origin)
        return True

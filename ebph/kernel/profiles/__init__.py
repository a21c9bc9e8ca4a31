"""The profiles in the kernel, by ref."""

import ctypes
import dataclasses
from collections.abc import Iterable
from typing import NamedTuple, Protocol, cast

from ebph.decoding import Count
from ebph.kernel.assets import keep_order
from ebph.kernel.commands import Commands, file_id
from ebph.kernel.control import Control
from ebph.kernel.layout import CONSTANTS, ENUMS, STRUCTS
from ebph.kernel.loader.maps import u64
from ebph.kernel.loader.module import Module
from ebph.kernel.pool import Pool
from ebph.kernel.profiles import pages
from ebph.kernel.profiles.aliases import Aliases
from ebph.model import rarity
from ebph.model.pairs import PairSet, PairTable, count_pairs, distances
from ebph.model.profile import Status
from ebph.model.state import FileId, Response, State

EXCLUDED = CONSTANTS["REF_EXCLUDED"]
_STATUSES = [Status(name) for name in ENUMS["status"]]
_RESPONSES = [Response(name) for name in ENUMS["response"]]
_FROZEN = _STATUSES.index(Status.FROZEN)
_COUNTERS = [
    field.name for field in dataclasses.fields(State) if field.type is Count and field.name != "due"
]


class ProfileHead(Protocol):
    """The fields of `struct profile_head` that are used by name. See bpf/shared/profile.h."""

    stamp: int
    ref: int
    status: int
    train_size: int
    test_size: int
    last_id: int
    count: int
    announced: int
    due: int
    normal_at: int
    parent: int
    inherited: int
    file: ctypes.Structure
    response: int
    may_respond: int
    name: bytes


class Origin(NamedTuple):
    """What the kernel knew when it made a profile."""

    file: FileId
    name: bytes
    parent: int
    inherited: bool


class Version(NamedTuple):
    """The fields that change when a profile does."""

    stamp: int
    status: int
    calls: int
    response: int
    wall_offset: int


class EvictionFacts(NamedTuple):
    """The fields that decide which profiles to evict first."""

    ref: int
    status: Status
    calls: int
    was_normal: bool
    has_own_response: bool


def _index(ref: int) -> int:
    return ref & 0xFFFFFFFF


def _key(file: FileId) -> bytes:
    return bytes(STRUCTS["file_id"](**file._asdict()))


class Profiles:
    """Reads profiles directly from their blocks, so monitoring never waits for a reader.

    Each field is one word, and may be slightly older than the next. Only a new profile needs a
    barrier: its ref is written last, so its other fields must be read after the ref.
    """

    def __init__(self, module: Module, control: Control, pool: Pool, commands: Commands) -> None:
        self._control = control
        self._pool = pool
        self._commands = commands
        self._by_file = module.map("profiles")
        self._ancestors = module.map("ancestors")
        self._successors = module.map("successors")
        self._excluded = module.map("excluded")
        self.aliases = Aliases(module, commands)
        self._serial = 1  # the daemon's serial numbers are odd, and the kernel's are even
        control.identity.serials = 2

    def __len__(self) -> int:
        return self._control.identity.profiles_created + self._control.identity.profile_offset

    def _head(self, ref: int) -> ProfileHead:
        memory = self._pool.memory(_index(ref))
        return cast(ProfileHead, STRUCTS["profile_head"].from_buffer(memory))

    def exists(self, ref: int) -> bool:
        """Whether the ref still names a profile."""
        return self._head(ref).ref == ref

    def follow(self, ref: int) -> int:
        """The profile that a thread with this ref will use at its next call, or 0."""
        while ref and not self.exists(ref):
            ref = self._successors.get_number(u64(ref))
        return ref

    def refs(self) -> list[int]:
        """The ref of every profile."""
        return [ref for column in self._pool.column("ref") for ref in column if ref]

    def statuses(self) -> dict[int, Status]:
        """The status of every profile."""
        return {ref: _STATUSES[status] for ref, status in self._pool.rows("ref", "status") if ref}

    def eviction_facts(self) -> list[EvictionFacts]:
        """The fields that decide eviction, for every profile."""
        rows = self._pool.rows("ref", "status", "count", "normal_at", "response")
        default = _RESPONSES.index(Response.DEFAULT)
        return [
            EvictionFacts(ref, _STATUSES[status], count, bool(normal_at), response != default)
            for ref, status, count, normal_at, response in rows
            if ref
        ]

    def ref_of(self, file: FileId) -> int:
        """The profile that an exec of the file would get, or 0."""
        return self._by_file.get_number(_key(file))

    def origin(self, ref: int) -> Origin:
        """Where a profile came from."""
        keep_order()
        head = self._head(ref)
        return Origin(file_id(head.file), head.name, head.parent, bool(head.inherited))

    def status(self, ref: int) -> Status:
        """A profile's status alone, which is quicker to read than its state."""
        return _STATUSES[self._head(ref).status]

    def state(self, ref: int) -> State:
        """A profile's status and counters."""
        keep_order()
        head = self._head(ref)
        counters = {name: getattr(head, name) for name in _COUNTERS}
        counters["last_mod"] = min(counters["last_mod"], counters["train_count"])
        due = head.due + self._control.wall_offset if head.status == _FROZEN else 0
        return State(
            _STATUSES[head.status], due=due, **counters, response=_RESPONSES[head.response]
        )

    def version(self, ref: int) -> Version:
        """A value that changes whenever the profile changes."""
        head = self._head(ref)
        offset = self._control.wall_offset if head.status == _FROZEN else 0
        return Version(head.stamp, head.status, head.count, head.response, offset)

    def testing_version(self, ref: int) -> object:
        """A value that changes whenever the testing set changes."""
        head = self._head(ref)
        return ref, head.test_size, head.normal_at

    def pairs(self, ref: int) -> PairTable:
        """A profile's two sets."""
        keep_order()
        return pages.read_pairs(self._pool, _index(ref))

    def size(self, ref: int) -> int:
        """How many blocks a profile takes."""
        return len(pages.blocks_of(self._pool, _index(ref)))

    def normalize_if_due(self, boot_time: int) -> None:
        """Make each frozen profile normal if it has waited for `normal_wait`."""
        for statuses, dues, refs in zip(
            *map(self._pool.column, ("status", "due", "ref")), strict=True
        ):
            if _FROZEN in statuses:
                for status, due, ref in zip(statuses, dues, refs, strict=True):
                    if status == _FROZEN and ref and ctypes.c_int64(due).value <= boot_time:
                        self._commands.send("normalize_if_due", ref)

    def load(self, file: FileId, state: State, pairs: PairTable, ctime: int) -> int:
        """Make a profile and give it to the file; 0 if there is no memory for it."""
        index = self._pool.take()
        if not index:
            return 0
        if not pages.write_pairs(self._pool, index, pairs):
            self._pool.release(pages.blocks_of(self._pool, index))
            return 0
        self._serial += 2
        ref = self._serial << 32 | index
        head = self._head(ref)
        for name in _COUNTERS:
            setattr(head, name, getattr(state, name))
        head.status = _STATUSES.index(state.status)
        head.response = _RESPONSES.index(state.response)
        head.due = state.due - self._control.wall_offset
        head.train_size, head.test_size = count_pairs(pairs.train), count_pairs(pairs.test)
        head.last_id = len(pairs.calls)
        head.file = STRUCTS["file_id"](**file._asdict())
        head.announced = ctime
        head.stamp = self._serial << 32
        head.ref = ref
        self._control.identity.profile_offset += 1
        self._by_file.put(_key(file), u64(ref))  # the kernel publishes it behind a barrier
        return ref

    def set_response(self, ref: int, response: Response) -> None:
        """Give a profile a response of its own, or the default."""
        self._head(ref).response = _RESPONSES.index(response)

    def own_responses(self) -> dict[int, Response]:
        """The response of each profile that has one of its own."""
        default = _RESPONSES.index(Response.DEFAULT)
        rows = self._pool.rows("ref", "response")
        return {ref: _RESPONSES[number] for ref, number in rows if number != default and ref}

    def open_to_response(self) -> dict[int, Response]:
        """The response setting of each profile that is normal or locked, and is not protected."""
        rows = self._pool.rows("ref", "status", "may_respond", "response")
        return {
            ref: _RESPONSES[response]
            for ref, status, may_respond, response in rows
            if ref and may_respond and _STATUSES[status].testing
        }

    def any_enforced(self) -> bool:
        """Whether some profile has `enforce` as its own response."""
        enforce = _RESPONSES.index(Response.ENFORCE)
        return any(enforce in column for column in self._pool.column("response"))

    def set_may_respond(self, ref: int, allowed: bool) -> None:
        """Allow responses to a profile's processes, or not."""
        self._head(ref).may_respond = allowed

    def may_respond(self, ref: int) -> bool:
        """Whether a profile's processes may be delayed or refused an exec."""
        return bool(self._head(ref).may_respond)

    def teach(self, ref: int, pairs: PairSet, trigram_slots: Iterable[int]) -> None:
        """Add pairs to both sets, and make some trigrams common, whatever the status."""
        for (call, earlier), bits in pairs.items():
            for distance in distances(bits):
                self._commands.send("teach_pair", ref, call | earlier << 16 | distance << 32)
        for slot in trigram_slots:
            for _ in range(rarity.COMMON):
                self._commands.send("teach_trigram", ref, slot)

    def unteach_pair(self, ref: int, pair: tuple[int, int], bits: int, *, testing: bool) -> None:
        """Remove a pair's distances in `bits` from the testing set, or else the training set."""
        for distance in distances(bits):
            detail = pair[0] | pair[1] << 16 | distance << 32 | testing << 48
            self._commands.send("unteach_pair", ref, detail)

    def unteach_trigram(self, ref: int, slot: int, count: int) -> None:
        """Lower the counter of a trigram to `count`."""
        self._commands.send("unteach_trigram", ref, slot | count << 32)

    def discard(self, ref: int, successor: int = 0) -> None:
        """Delete a profile and free its memory. Its threads switch to `successor`."""
        if successor:
            self._successors.put(u64(ref), u64(successor))
        self._commands.send("discard", ref)
        self._pool.release(pages.blocks_of(self._pool, _index(ref)))
        self._control.identity.profile_offset -= 1

    def set_lineage_keys(self, lineage_keys: list[int], ref: int) -> None:
        """Make a profile the parent of any new file with one of these lineage keys."""
        for key in lineage_keys:
            self._ancestors.put(u64(key), u64(ref))

    def clear_lineage_keys(self, lineage_keys: list[int], ref: int) -> None:
        """Remove a profile's lineage keys, except those that now lead to another profile."""
        for key in map(u64, lineage_keys):
            if self._ancestors.get_number(key) == ref:
                self._ancestors.remove(key)

    def ask_for_path(self, ref: int) -> None:
        """Ask the kernel to send the path of a profile's file again at its next exec."""
        self._head(ref).announced = 0

    def exclude(self, file: FileId, place: int) -> None:
        """Exclude a file for as long as it is run from the path whose lineage key is `place`."""
        self._excluded.put(_key(file), u64(place))

    def clear_exclusions(self) -> None:
        """Let every file that was excluded have a profile again."""
        size = len(_key(FileId()))
        for keys in [keys for keys, _ in self._excluded.batches(size)]:
            for start in range(0, len(keys), size):
                self._excluded.remove(keys[start : start + size])

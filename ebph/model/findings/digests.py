"""Digests. A digest is one `low` incident into which a program's others fold for a day."""

from collections.abc import Hashable
from typing import NamedTuple

from ebph.model.incident import Incident

DAY = 86400 * 10**9


class _Digest(NamedTuple):
    id: int
    began: int
    workload: str | None


class Digests:
    """The digests that began less than a day ago. Times are nanoseconds since boot."""

    def __init__(self) -> None:
        self._by_key: dict[Hashable, _Digest] = {}
        self._keys: dict[int, Hashable] = {}

    def id_for(self, incident: Incident) -> int:
        """The ID of the digest that a `low` incident folds into.

        With none, it becomes the digest.
        """
        key, workload = incident.source.program, incident.source.run_context.workload
        digest = self._current(key, incident.last_time)
        if digest and incident.accesses and digest.workload != workload:
            key = key, workload  # accepting a digest teaches its accesses to one baseline
            digest = self._current(key, incident.last_time)
        if digest:
            return digest.id
        self.add(key, incident.id, incident.first.time, workload)
        return incident.id

    def add(self, program: Hashable, number: int, began: int, workload: str | None) -> None:
        """Make an incident the digest of a program, unless the program has one."""
        if not self._current(program, began):
            self._by_key[program], self._keys[number] = _Digest(number, began, workload), program

    def forget(self, number: int) -> bool:
        """Stop folding into an incident, and return whether it was a digest."""
        if number not in self._keys:
            return False
        del self._by_key[self._keys.pop(number)]
        return True

    def _current(self, key: Hashable, now: int) -> _Digest | None:
        if (digest := self._by_key.get(key)) and now - digest.began >= DAY:
            self.forget(digest.id)
        return self._by_key.get(key)

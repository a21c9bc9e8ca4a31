"""Evicting profiles, so that the table always has room for new programs."""

import asyncio
import itertools
import time
from collections import Counter
from dataclasses import dataclass

from ebph.daemon.outputs import Outputs
from ebph.daemon.pacing import paced
from ebph.daemon.profiles.catalog import Catalog
from ebph.daemon.profiles.expiry import expire
from ebph.kernel.monitor import Monitor
from ebph.model import succession
from ebph.model.eviction import Item, to_evict
from ebph.model.profile import Status
from ebph.settings.fields import Settings

_REASON = "the table is nearly full, and it was the least valuable"
_BACK_OFF = 20
"""After a search that finds too few, wait this many times as long as the search took."""


def _spare_room(max_profiles: int) -> int:
    """How many slots are kept free for new programs, since the kernel side cannot evict."""
    return min(max_profiles // 16, 512)


@dataclass
class Evictor:
    """Evicts the least valuable profiles when the table is nearly full."""

    _monitor: Monitor
    _catalog: Catalog
    _outputs: Outputs
    _task: asyncio.Task[None] | None = None
    _paused_until: float = 0

    def make_room(self, settings: Settings) -> None:
        """Start evicting in the background if the table has grown into its spare room."""
        most = settings.max_profiles - _spare_room(settings.max_profiles)
        if len(self._catalog) > most and not self._task and time.monotonic() > self._paused_until:
            self._task = asyncio.create_task(self._evict(settings))

    async def _evict(self, settings: Settings) -> None:
        try:
            began, spare = time.monotonic(), _spare_room(settings.max_profiles)
            wanted = len(self._catalog) - settings.max_profiles + 2 * spare
            candidates = self._candidates(settings, spare)
            refs = to_evict(candidates, len(candidates) - wanted)
            if len(refs) < wanted:
                self._paused_until = began + _BACK_OFF * (time.monotonic() - began)
            versions = {ref: self._monitor.profiles.version(ref) for ref in refs}
            async for ref in paced(refs):
                entry = self._catalog.by_ref.get(ref)
                if entry and self._monitor.profiles.version(ref) == versions[ref]:
                    expire(entry, _REASON, self._catalog, self._outputs)
                    self._outputs.health.counts["profiles_evicted"] += 1
        finally:
            self._task = None

    def _candidates(self, settings: Settings, spare: int) -> dict[int, Item]:
        """The profiles that may be evicted, by ref.

        The newest profiles are never evicted, nor are those that an administrator has locked,
        imported or given a response. A profile that is in use or has been normal is evicted only if
        its user is not root and owns more than half of the table; otherwise that user could keep
        every new program unwatched.
        """
        catalog, candidates = self._catalog, {}
        running = self._monitor.in_use("ref")
        newest = set(itertools.islice(reversed(catalog.by_ref), spare))
        inherits = succession.inherits(settings.on_replace, same_content=False)
        held = Counter(entry.executable.run_by for entry in catalog)
        for facts in self._monitor.profiles.eviction_facts():
            if not (entry := catalog.by_ref.get(facts.ref)) or entry.ref in newest:
                continue
            user, has_successor = entry.executable.run_by, inherits and catalog.is_superseded(entry)
            is_pinned = facts.status is Status.LOCKED or facts.has_own_response
            if (is_pinned and not has_successor) or entry.executable.file.is_placeholder:
                continue
            is_running, was_normal = entry.ref in running, facts.was_normal and not has_successor
            if not (is_running or was_normal) or (user and held[user] > settings.max_profiles // 2):
                calls = 0 if has_successor else facts.calls
                worth = is_running, was_normal, facts.status is Status.FROZEN, calls
                candidates[entry.ref] = Item(user, user, worth=worth)
        return candidates

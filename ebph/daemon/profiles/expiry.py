"""Dropping the profiles of files that are gone."""

import time
from dataclasses import dataclass, field

from ebph.daemon.outputs import Outputs, now
from ebph.daemon.pacing import paced
from ebph.daemon.profiles import files
from ebph.daemon.profiles.catalog import Catalog, Entry
from ebph.daemon.profiles.identity import Identity
from ebph.daemon.workers import Worker
from ebph.kernel.monitor import Monitor
from ebph.model import succession
from ebph.model.profile import Status
from ebph.model.state import NAMELESS
from ebph.settings.fields import Settings
from ebph.text import duration
from ebph.wire import events

FULL_SWEEP_SECONDS = 600
YOUNG_SECONDS = 60
ONE_OFF_GRACE_SECONDS = 5
_LOCKED_AND_GONE = (
    "{} is locked, and its file is gone. If it has been installed elsewhere, it may not be checked."
)


def _absent(locations: list[str | None]) -> list[bool]:
    return [location is None or files.is_absent(location) for location in locations]


def expire(entry: Entry, reason: str, catalog: Catalog, outputs: Outputs) -> None:
    """Drop a profile, and log why."""
    expired: events.ProfileExpired = {
        "type": "profile_expired",
        "time": now(),
        **entry.names(),
        "reason": reason,
    }
    outputs.emit(expired, user=entry.executable.run_by)
    catalog.drop(entry)


@dataclass
class Expiry:
    """Drops a temporary file's profile quickly, and any other only after `expire_after`.

    If the table is over three quarters full, a missing file's profile is dropped without that wait,
    provided that it was never normal or its successor has inherited it. An import that is waiting
    for its file, which has no device, always gets the full wait.
    """

    _monitor: Monitor
    _catalog: Catalog
    _identity: Identity
    _outputs: Outputs
    _worker: Worker = field(default_factory=lambda: Worker("expiry", on_host=True))
    _last_full: float = field(default_factory=time.monotonic)
    _counts: dict[int, int] = field(default_factory=dict)

    async def sweep(self, settings: Settings) -> None:
        """Drop the profiles of missing files. Most sweeps check only the recently seen files."""
        crowded = len(self._catalog) > settings.max_profiles * 3 // 4
        since_full = time.monotonic() - self._last_full
        period = min(YOUNG_SECONDS if crowded else FULL_SWEEP_SECONDS, settings.expire_after / 2)
        if since_full >= period:
            self._last_full = time.monotonic()
            entries = list(self._catalog)
        else:
            entries = self._young()
        entries = [entry for entry in entries if entry.executable.file != NAMELESS]
        if not entries:
            return
        absent = await self._worker.run(_absent, [entry.executable.location for entry in entries])
        gone = []
        async for entry, is_absent in paced(zip(entries, absent, strict=True)):
            if entry.ref and not self._identity.is_being_hashed(entry):
                if is_absent or self._catalog.is_superseded(entry):
                    gone.append(entry)
                elif entry.executable.missing_since:
                    self._catalog.update(entry, missing_since=0)
        if gone:
            running = self._monitor.in_use("ref")
            async for entry in paced(gone):
                if entry.ref and entry.ref not in running:
                    self._consider(entry, settings, crowded=crowded)
        self._counts = {ref: n for ref, n in self._counts.items() if ref in self._catalog.by_ref}

    def _young(self) -> list[Entry]:
        """The profiles of files seen in the last minute, which are at the end of the catalog."""
        young, since = [], time.time_ns() - YOUNG_SECONDS * 10**9
        for entry in reversed(self._catalog.by_ref.values()):
            if 0 < entry.executable.seen_at < since:
                break
            young.append(entry)
        return young

    def _consider(self, entry: Entry, settings: Settings, *, crowded: bool) -> None:
        profiles, wall_time = self._monitor.profiles, time.time_ns()
        state = profiles.state(entry.ref)
        used = self._counts.get(entry.ref, state.count) != state.count
        self._counts[entry.ref] = state.count
        lacks_successor = entry.executable.location and not self._catalog.successor_of(entry)
        if state.status is Status.LOCKED and lacks_successor and not entry.executable.missing_since:
            self._outputs.say("warning", _LOCKED_AND_GONE.format(entry.executable.path))
        if used or not 0 < entry.executable.missing_since <= wall_time:
            self._catalog.update(entry, missing_since=wall_time)
            profiles.ask_for_path(entry.ref)  # the file may only have moved
        missing = (wall_time - entry.executable.missing_since) / 1e9
        one_off = state.execs <= 1 and not state.normal_at
        inherited = self._catalog.is_superseded(entry) and succession.inherits(
            settings.on_replace, same_content=False
        )
        is_spare = not entry.executable.file.is_placeholder and (inherited or not state.normal_at)
        if missing >= settings.expire_after:
            reason = f"its file has been gone for {duration(settings.expire_after)}"
        elif crowded and is_spare:
            reason = "its file is gone, and the table is nearly full"
        elif one_off and missing >= ONE_OFF_GRACE_SECONDS:
            reason = "its file was run once and is gone"
        else:
            return
        expire(entry, reason, self._catalog, self._outputs)
        self._outputs.health.counts["profiles_expired"] += 1

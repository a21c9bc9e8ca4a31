"""Dropping the profiles of files that are gone."""

import os
import time

from ebph.daemon.outputs.events import Outputs
from ebph.daemon.profiles.catalog import Catalog, Entry
from ebph.daemon.profiles.identity import Registrar
from ebph.daemon.workers import Worker
from ebph.kernel.monitor import Monitor
from ebph.model.state import NAMELESS
from ebph.settings.fields import Settings
from ebph.text import duration

FULL_SWEEP_SECONDS = 600
YOUNG_SECONDS = 60
ONE_OFF_GRACE_SECONDS = 5


def _absent(locations: list[str | None]) -> list[bool]:
    def absent(location: str) -> bool:
        try:
            os.stat(location)
        except OSError as error:  # any other error says nothing about the file
            return isinstance(error, FileNotFoundError | NotADirectoryError)
        return False

    return [location is None or absent(location) for location in locations]


class Sweeper:
    """Temporary files go quickly. An earned profile goes only after `expire_after`."""

    def __init__(
        self, monitor: Monitor, catalog: Catalog, registrar: Registrar, outputs: Outputs
    ) -> None:
        self._monitor = monitor
        self._catalog = catalog
        self._registrar = registrar
        self._outputs = outputs
        self._worker = Worker("sweep")
        self._last_full = time.monotonic()
        self._counts: dict[int, int] = {}
        self.dropped = 0

    async def sweep(self, settings: Settings) -> None:
        """Look at the files that are new, and now and then at all of them."""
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
        for entry, is_absent in zip(entries, absent, strict=True):
            if entry.ref and self._registrar.is_settled(entry):
                if is_absent or self._catalog.is_superseded(entry):
                    gone.append(entry)
                elif entry.executable.missing_since:
                    self._catalog.update(entry, missing_since=0)
        if gone:
            running = {thread.ref for thread in self._monitor.threads()}
            for entry in gone:
                if entry.ref not in running:
                    self._consider(entry, settings, crowded=crowded)
        self._counts = {ref: n for ref, n in self._counts.items() if ref in self._catalog.by_ref}

    def _young(self) -> list[Entry]:
        """Entries are in order of creation, so the young ones are at the end."""
        young, since = [], time.time_ns() - YOUNG_SECONDS * 10**9
        for entry in reversed(self._catalog.by_ref.values()):
            if 0 < entry.executable.seen_at < since:
                break
            young.append(entry)
        return young

    def _consider(self, entry: Entry, settings: Settings, *, crowded: bool) -> None:
        profiles, now = self._monitor.profiles, time.time_ns()
        state = profiles.state(entry.ref)
        used = self._counts.get(entry.ref, state.count) != state.count
        self._counts[entry.ref] = state.count
        if used or not 0 < entry.executable.missing_since <= now:
            self._catalog.update(entry, missing_since=now)
            profiles.ask_for_path(entry.ref)  # it may only have moved
        missing = (now - entry.executable.missing_since) / 1e9
        one_off = state.execs <= 1 and not state.normal_at
        inherited = settings.on_replace == "inherit" and self._catalog.is_superseded(entry)
        if missing >= settings.expire_after:
            reason = f"its file has been gone for {duration(settings.expire_after)}"
        elif crowded and (inherited or not state.normal_at):
            reason = "its file is gone, and the table is nearly full"
        elif one_off and missing >= ONE_OFF_GRACE_SECONDS:
            reason = "its file was run once and is gone"
        else:
            return
        self._outputs.emit("profile_expired", **entry.names(), reason=reason)
        self._catalog.drop(entry)
        self.dropped += 1

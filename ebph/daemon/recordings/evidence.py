"""Evidence recordings: when they end, and which are kept within the disk budget."""

import asyncio
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

from ebph.daemon.outputs import Health
from ebph.daemon.recordings import evidence_files
from ebph.daemon.recordings.router import ChunkRouter, Sink
from ebph.daemon.workers import Worker
from ebph.errors import reason
from ebph.kernel.monitor import Monitor, boot_time
from ebph.model.eviction import Item, to_evict
from ebph.recording import format
from ebph.settings.fields import Settings
from ebph.store.incidents import Details
from ebph.wire import replies

_MAX_UNWRITTEN_BYTES = 32 << 20
"""Past this, as when the disk fails, further records are dropped: `records_lost`."""
_DISK_BLOCK = 4096
_HOLD_SECONDS = 0.05


class _Claims(Protocol):
    """Which evidence files the incidents refer to."""

    def files(self) -> set[str]:
        """The names of the files."""

    def ranked(self) -> Mapping[str, Item]:
        """Each file as a candidate for eviction. This is much slower than `files`."""


def _on_disk(size: int) -> int:
    """The bytes that a file takes: whole blocks, and at least one."""
    return max(size + -size % _DISK_BLOCK, _DISK_BLOCK)


def _unwanted(
    sizes: Mapping[str, int], in_progress: set[str], claims: _Claims, budget: int
) -> tuple[list[str], list[str]]:
    """The files that no incident refers to, and those to evict. Unfinished files are in neither."""
    held = claims.files()
    unheld = [name for name in sizes if name not in held and name not in in_progress]
    on_disk = {name: _on_disk(size) for name, size in sizes.items() if name in held}
    if sum(on_disk.values()) <= budget:
        return unheld, []
    ranked, oldest_first = claims.ranked(), sorted(on_disk, key=evidence_files.owner)
    items = {name: ranked[name]._replace(weight=on_disk[name]) for name in oldest_first}
    return unheld, [name for name in to_evict(items, budget) if name not in in_progress]


class EvidenceRecorder:
    """Writes each recording that the kernel begins to a file, once an incident has claimed it."""

    def __init__(
        self,
        folder: Path,
        monitor: Monitor,
        router: ChunkRouter,
        health: Health,
        settings: Settings,
    ) -> None:
        self._folder = folder
        self._monitor = monitor
        self._router = router
        self._health = health
        self._worker = Worker("evidence")
        self._names: dict[int, str] = {}
        """The file name of each recording in progress, by tag."""
        self.awaited = Counter[int]()
        """By evidence tag, how many accesses are queued to be judged."""
        self._unclaimed: set[int] = set()
        self._abandoned: set[int] = set()
        """Tags still unclaimed after the kernel's events were read: their event was lost."""
        self._begun = 0
        self._chooser = Worker("budget")
        self._last_checked: object = None
        self._unwritten: dict[str, bytes] = {}
        self._unwritten_bytes = 0
        self._sizes = evidence_files.sizes(folder)
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        """Apply new settings."""
        self._budget = settings.evidence_budget_mib << 20
        self._redact = settings.redact

    def hold(self, tag: int) -> None:
        """Keep a tag's recording briefly, or for as long as the tag is in `awaited`.

        If no incident claims it in that time, it ends, and its calls do not count as lost.
        """
        is_known = tag in self._names or tag in self._router.held
        if tag and not is_known and self._monitor.recorder.is_open(tag):
            self._router.held.add(tag)
            asyncio.get_running_loop().call_later(_HOLD_SECONDS, self._drop_if_held, tag)

    def claim(self, tag: int, incident: int) -> str | None:
        """A recording's file name, created for this incident if it has none; None if it ended."""
        self.hold(tag)
        if tag in self._router.held:
            name = self._names[tag] = f"{incident}-{tag}"
            self._queue(name, format.header(self._monitor.wall_offset, every_call=False))
            self._router.add(tag, Sink(lambda content: self._take(name, content)))
        return self._names.get(tag)

    def renew(self, tag: int) -> None:
        """Restart the limits of a recording that an earlier incident began."""
        if tag in self._names:
            self._monitor.recorder.renew_evidence(tag, boot_time())

    def collect(self) -> None:
        """Fetch all recorded calls from the kernel, for the next save."""
        self._router.collect(thoroughly=True)

    def events_were_read(self) -> None:
        """Give up on the recordings that were unclaimed before the kernel's events were read."""
        self._abandoned |= self._unclaimed

    def close_finished(self, *, everything: bool = False) -> None:
        """Fetch recorded calls, and end the recordings that are at a limit or have no thread left.

        With `everything`, all recordings end.
        """
        recorder = self._monitor.recorder
        if self._names:
            self._router.collect()
        if not (self._names or self._unclaimed) and recorder.evidence_begun == self._begun:
            return
        self._begun = recorder.evidence_begun
        if not (endings := self._endings(everything=everything)):
            return
        self.collect()
        progress = recorder.evidence()
        for tag in endings:
            recorder.end_evidence(tag)
        self.collect()
        for tag in endings.keys() & self._names.keys():
            last = self._router.remove(tag).ending(endings[tag], progress[tag].lost)
            self._queue(self._names.pop(tag), last)

    async def save(self, claims: _Claims, version: object) -> None:
        """Write the queued bytes, and delete the files that are unclaimed or over the budget.

        `version` must change whenever `claims` does. Calls must not overlap.
        """
        unwanted, state = [], (version, self._budget, set(self._names))
        if self._unwritten or state != self._last_checked:
            self._last_checked, in_progress = state, set(self._names.values())
            unheld, dropped = await self._chooser.run(
                _unwanted, dict(self._sizes), in_progress, claims, self._budget
            )
            self._health.counts["evidence_dropped"] += len(dropped)
            unwanted = unheld + dropped
        for name in unwanted:
            del self._sizes[name]
            self._unwritten.pop(name, None)
        additions, self._unwritten = self._unwritten, {}
        try:
            if additions or unwanted:
                await self._worker.run(evidence_files.update, self._folder, additions, unwanted)
            self._health.problem["evidence"] = None
        except OSError as error:
            problem = f"cannot save evidence in {self._folder}: {reason(error)}"
            self._health.problem["evidence"] = problem
            for name, content in additions.items():
                self._unwritten[name] = content + self._unwritten.get(name, b"")
        self._unwritten_bytes = sum(map(len, self._unwritten.values()))

    async def read(self, incident: replies.Incident, details: Details) -> replies.Evidence | None:
        """Read an incident's evidence from disk, if it has any."""
        if not incident["recordings"]:
            return None
        return await self._worker.run(
            evidence_files.read, self._folder, incident, details, self._redact
        )

    def _endings(self, *, everything: bool) -> dict[int, str]:
        """The reason for ending each finished recording, by tag."""
        now, progress = boot_time(), self._monitor.recorder.evidence()
        self._unclaimed = progress.keys() - self._names.keys()
        self._abandoned &= self._unclaimed
        on_its_way = set() if everything else {*self._unclaimed - self._abandoned, *self.awaited}
        running = self._monitor.in_use("evidence")
        if progress.keys() - running:  # one listing can miss both a parent that ends and its child
            running |= self._monitor.in_use("evidence")
        endings = {}
        for tag in progress.keys() - on_its_way - self._router.held:
            until, _, ending = progress[tag]
            if tag not in running and ending == "none":
                endings[tag] = "processes ended"
            elif ending != "none" or now > until:
                endings[tag] = "size limit" if ending == "size" else "time limit"
            elif everything:
                endings[tag] = "stopped"
        return endings

    def _drop_if_held(self, tag: int) -> None:
        if tag in self._router.held and tag in self.awaited:
            asyncio.get_running_loop().call_later(_HOLD_SECONDS, self._drop_if_held, tag)
        elif tag in self._router.held:
            self._monitor.recorder.end_evidence(tag)
            self.collect()
            self._router.discard(tag)

    def _take(self, name: str, content: bytes) -> bool:
        if fits := self._unwritten_bytes < _MAX_UNWRITTEN_BYTES:
            self._queue(name, content)
        return fits

    def _queue(self, name: str, content: bytes) -> None:
        self._unwritten[name] = self._unwritten.get(name, b"") + content
        self._unwritten_bytes += len(content)
        self._sizes[name] = self._sizes.get(name, 0) + len(content)

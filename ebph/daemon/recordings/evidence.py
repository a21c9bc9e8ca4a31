"""The recordings that anomalies begin: their files, their budget, and reading them back."""

import asyncio
import contextlib
import heapq
import os
from pathlib import Path

from ebph.daemon.incidents.archive import Casebook
from ebph.daemon.incidents.incident import SEVERITIES, Incident
from ebph.daemon.incidents.tracker import Incidents
from ebph.daemon.recordings.router import Pump, Sink
from ebph.daemon.workers import Worker
from ebph.errors import reason
from ebph.kernel.monitor import Monitor, boot_time
from ebph.recording import format
from ebph.recording.reader import Recording
from ebph.recording.timeline import Summary, flaws, timeline
from ebph.settings.fields import Settings
from ebph.store.folder import DamagedError
from ebph.wire.protocol import Json

MAX_RECORDINGS = 8
MAX_CALLS_SHOWN = 5000
_MAX_WAITING_BYTES = 32 << 20
_DISK_BLOCK = 4096


def _append(folder: Path, contents: dict[str, bytes], unwanted: list[str]) -> None:
    for name in unwanted:
        (folder / name).unlink(missing_ok=True)
    for name in list(contents):
        folder.mkdir(0o700, exist_ok=True)
        fd = os.open(folder / name, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW, 0o600)
        try:
            while contents[name]:
                contents[name] = contents[name][os.write(fd, contents[name]) :]
        finally:
            os.close(fd)
        del contents[name]


def _read(folder: Path, record: Json) -> Json:
    summary, calls, notes, total, recordings = Summary(), list[Json](), list[str](), 0, []
    for name in record["recordings"]:
        try:
            recordings.append(Recording.open(folder / name))
        except DamagedError as error:
            gone = not (folder / name).exists()
            notes.append(f"Recording {name}: {'it is no longer kept' if gone else error}.")
    # A recording that an ancestor's incident began has calls from before this one.
    shared = any(_owner(name) != record["id"] for name in record["recordings"])
    for call in heapq.merge(*map(timeline, recordings), key=lambda call: call["time"]):
        if not shared or call["time"] >= record["time"] - 0.001:
            summary.add(call)
            total += 1
            calls += [call] * (total <= MAX_CALLS_SHOWN)
    notes += [note for recording in recordings for note in flaws(recording)]
    if total > len(calls):
        notes.append(f"{total - len(calls):,} more calls are in the files; see `ebph-admin show`.")
    return {
        "summary": summary.result(),
        "calls": calls,
        "lost": sum(recording.lost for recording in recordings),
        "notes": list(dict.fromkeys(notes)),
        "files": [str(folder / name) for name in record["recordings"]],
    }


def _owner(name: str) -> int:
    number = name.partition("-")[0]
    return int(number) if number.isdecimal() else 0


class Evidence:
    """A file is named after the incident that began it, and lives as long as one refers to it."""

    def __init__(self, folder: Path, monitor: Monitor, pump: Pump) -> None:
        self._folder = folder
        self._monitor = monitor
        self._pump = pump
        self._worker = Worker("evidence")
        self._lock = asyncio.Lock()
        self._names: dict[int, str] = {}
        self._waiting: dict[str, bytes] = {}
        self._waiting_bytes = 0
        self._tags_seen = 0
        self._sizes: dict[str, int] = {}
        with contextlib.suppress(OSError):
            files = (path for path in folder.iterdir() if _owner(path.name))
            self._sizes = {path.name: path.stat().st_size for path in files}
        self.problem: str | None = None
        self.dropped = 0

    def link(self, tag: int, incident: Incident) -> None:
        """A finding of an incident came from a thread that is being recorded."""
        if tag not in self._names:
            if not self._monitor.recorder.is_open(tag):
                return
            name = self._names[tag] = f"{incident.id}-{tag}"
            self._queue(name, format.header(self._monitor.wall_offset, every_call=False))
            self._pump.add(tag, Sink(lambda content: self._offer(name, content)))
        if self._names[tag] not in incident.recordings:
            incident.recordings.append(self._names[tag])
            if len(incident.recordings) > MAX_RECORDINGS:  # the first and the last ones stay
                del incident.recordings[MAX_RECORDINGS // 2]
                self.dropped += bool(incident.announced)

    def close_finished(self, *, everything: bool = False) -> None:
        """End the recordings that are at a limit, or have no thread left."""
        recorder, begun = self._monitor.recorder, self._monitor.recorder.evidence_begun
        if not self._names and begun == self._tags_seen:
            return
        self._tags_seen, now, progress = begun, boot_time(), recorder.evidence()
        self._pump.find_sinks()
        running = {thread.evidence for thread in self._monitor.threads()}
        if progress.keys() - running:  # one listing can miss both a parent that ends and its child
            running |= {thread.evidence for thread in self._monitor.threads()}
        endings = {}
        for tag, (until, _, ending) in progress.items():
            if tag not in running and ending == "none":
                endings[tag] = "processes ended"
            elif ending != "none" or now > until:
                endings[tag] = "size limit" if ending == "size" else "time limit"
            elif everything:
                endings[tag] = "stopped"
            elif tag not in self._names:  # its event was lost, or is on its way
                self._tags_seen = -1
        if not endings:
            return
        self._pump.run(thoroughly=True)
        progress = recorder.evidence()
        for tag in endings:
            recorder.end_evidence(tag)
        self._pump.run(thoroughly=True)
        for tag in endings.keys() & self._names.keys():
            last = self._pump.sinks.pop(tag).ending(endings[tag], progress[tag].lost)
            self._queue(self._names.pop(tag), last)

    async def save(self, settings: Settings, casebook: Casebook, incidents: Incidents) -> None:
        """Write what has come, and remove what is not wanted or does not fit."""
        async with self._lock:
            unwanted = self._unwanted(settings, casebook, incidents) if self._sizes else []
            for name in unwanted:
                del self._sizes[name]
                self._waiting.pop(name, None)
            contents, self._waiting = self._waiting, {}
            try:
                if contents or unwanted:
                    await self._worker.run(_append, self._folder, contents, unwanted)
                self.problem = None
            except OSError as error:
                self.problem = f"cannot save evidence in {self._folder}: {reason(error)}"
                for name, content in contents.items():
                    self._waiting[name] = content + self._waiting.get(name, b"")
            self._waiting_bytes = sum(map(len, self._waiting.values()))

    async def read(self, record: Json) -> Json | None:
        """The evidence of an incident, if it has any."""
        return await self._worker.run(_read, self._folder, record) if record["recordings"] else None

    def _offer(self, name: str, content: bytes) -> bool:
        if fits := self._waiting_bytes < _MAX_WAITING_BYTES:
            self._queue(name, content)
        return fits

    def _queue(self, name: str, content: bytes) -> None:
        self._waiting[name] = self._waiting.get(name, b"") + content
        self._waiting_bytes += len(content)
        self._sizes[name] = self._sizes.get(name, 0) + len(content)

    def _unwanted(self, settings: Settings, casebook: Casebook, incidents: Incidents) -> list[str]:
        worth = dict.fromkeys(incidents.recordings(), 0)
        for row in casebook.rows.values():
            for name in row["recordings"]:
                worth[name] = max(worth.get(name, 0), SEVERITIES.index(row["severity"]))
        closed = self._sizes.keys() - self._names.values()
        unwanted = list(closed - worth.keys())
        sizes = {
            n: s + -s % _DISK_BLOCK for n, s in self._sizes.items() if n in worth or n not in closed
        }
        excess = sum(sizes.values()) - (settings.evidence_budget_mib << 20)
        if excess > 0:
            for name in sorted(closed & worth.keys(), key=lambda name: (worth[name], _owner(name))):
                if excess > 0:
                    excess -= sizes[name]
                    unwanted.append(name)
                    self.dropped += 1
        return unwanted

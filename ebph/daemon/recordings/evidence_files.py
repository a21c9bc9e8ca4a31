"""The folder of evidence. A file is named after the incident that began it: `ID-TAG`."""

import contextlib
import heapq
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from ebph.recording.reader import Recording
from ebph.recording.timeline import Summary, flaws, timeline
from ebph.store.folder import DamagedError
from ebph.wire import replies
from ebph.wire.masking import Masker

MAX_CALLS_SHOWN = 5000


def owner(name: str) -> int:
    """The ID of the incident that began a file, or 0 if the name is not a recording's."""
    number = name.partition("-")[0]
    return int(number) if number.isdecimal() else 0


def sizes(folder: Path) -> dict[str, int]:
    """The size of each recording in the folder; none if it cannot be read."""
    with contextlib.suppress(OSError):
        return {path.name: path.stat().st_size for path in folder.iterdir() if owner(path.name)}
    return {}


def update(folder: Path, additions: dict[str, bytes], unwanted: Iterable[str]) -> None:
    """Remove some files and append to others. After an error, `additions` has what is unwritten."""
    for name in unwanted:
        (folder / name).unlink(missing_ok=True)
    for name in list(additions):
        folder.mkdir(0o700, exist_ok=True)
        fd = os.open(folder / name, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW, 0o600)
        try:
            while additions[name]:
                additions[name] = additions[name][os.write(fd, additions[name]) :]
        finally:
            os.close(fd)
        del additions[name]


def read(folder: Path, incident: replies.Incident, redact: Sequence[str]) -> replies.Evidence:
    """The recordings of an incident as one timeline, with its secrets masked."""
    notes, recordings = [], []
    for name in incident["recordings"]:
        try:
            recordings.append(Recording.open(folder / name))
        except DamagedError as error:
            gone = not (folder / name).exists()
            notes.append(f"Recording {name}: {'it is no longer kept' if gone else error}.")
    # A recording that an ancestor's incident or a harmless access began has earlier calls.
    since = incident["time"] - (0.000002 if incident["accesses"] else 0.001)
    summary, calls, total = Summary(), [], 0
    masker = Masker(redact)
    timelines = [timeline(recording, masker) for recording in recordings]
    for call in heapq.merge(*timelines, key=lambda call: call["time"]):
        if call["time"] >= since:
            summary.add(call)
            total += 1
            if total <= MAX_CALLS_SHOWN:
                calls.append(call)
    notes += [note for recording in recordings for note in flaws(recording)]
    if "recordings" in incident.get("cut", ()):
        notes.append("The incident had more recordings than are kept. The middle ones are gone.")
    if total > len(calls):
        notes.append(f"{total - len(calls):,} more calls are in the files; see `ebph-admin show`.")
    return {
        "summary": summary.result(),
        "calls": calls,
        "lost": sum(recording.lost for recording in recordings),
        "notes": list(dict.fromkeys(notes)),
        "files": [str(folder / name) for name in incident["recordings"]],
        "lead_up": [],
    }

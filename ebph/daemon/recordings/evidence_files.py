"""The folder of evidence. A file is named after the incident that began it: `ID-TAG`."""

import contextlib
import heapq
import os
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ebph.masking import Masker
from ebph.recording.reader import Recording
from ebph.recording.timeline import Summary, caveats, timeline
from ebph.store.folder import DamagedError
from ebph.store.incidents import Details
from ebph.wire import replies

MAX_CALLS_SHOWN = 5000
"""Past this, a note points to `ebph-admin show`, which prints every call."""
MAX_CALLS_BEFORE = 32
_ROUNDING_SECONDS = 0.000002
_RECORDED_WITHIN_SECONDS = 0.1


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
    """Remove some files and append to others.

    After an error, `additions` has the unwritten rest.
    """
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


def _tag(name: str) -> int:
    """The number of a recording, which is higher for one that began later."""
    number = name.partition("-")[2]
    return int(number) if number.isdecimal() else 0


class _Marks:
    """Matches each finding to its recorded call, which is the next record of the same thread."""

    def __init__(self, marks: Iterable[tuple[int, float]]) -> None:
        self._times: dict[int, deque[float]] = defaultdict(deque)
        for tid, time in sorted(marks, key=lambda mark: mark[1]):
            self._times[tid].append(time)

    def take(self, call: replies.RecordedCall) -> bool:
        """Whether a call is a finding. Each thread's calls must be given in order."""
        times, is_finding = self._times.get(call["tid"], deque()), False
        while times and times[0] <= call["time"] + _ROUNDING_SECONDS:
            is_finding |= call["time"] - times.popleft() < _RECORDED_WITHIN_SECONDS
        return is_finding


def _calls(
    recording: Recording,
    incident: replies.Incident,
    details: Details,
    masker: Masker,
    *,
    is_lead_up: bool,
) -> Iterator[replies.RecordedCall]:
    """The calls of a recording that belong to an incident, with the findings marked.

    Before the incident began, only its process and that process's parent are included. After that,
    a lead-up recording contributes only findings.
    """
    marks, since = _Marks(details.marks), incident["time"] - _ROUNDING_SECONDS
    for call in timeline(recording, masker):
        if marks.take(call):
            yield {**call, "new": True}
        elif call["time"] >= since:
            if not is_lead_up:
                yield call
        elif call["pid"] in (incident["pid"], incident["ppid"]):
            yield call


def read(
    folder: Path, incident: replies.Incident, details: Details, redact: Sequence[str]
) -> replies.Evidence:
    """The recordings of an incident as one timeline, with its secrets masked."""
    notes, recordings, timelines, masker = [], [], [], Masker(redact)
    own = _tag(incident["recordings"][0]) if incident["severity"] != "low" else 0
    for name in incident["recordings"]:
        try:
            recording = Recording.open(folder / name)
        except DamagedError as error:
            gone = not (folder / name).exists()
            notes.append(f"Recording {name}: {'it is no longer kept' if gone else error}.")
        else:
            recordings += [recording] if _tag(name) >= own else []
            timelines.append(
                _calls(recording, incident, details, masker, is_lead_up=_tag(name) < own)
            )
    summary, calls, total = Summary(), [], 0
    before: deque[replies.RecordedCall] = deque(maxlen=MAX_CALLS_BEFORE)
    for call in heapq.merge(*timelines, key=lambda call: call["time"]):
        if not total and call["time"] < incident["time"] - _ROUNDING_SECONDS and "new" not in call:
            before.append(call)
            continue
        summary.add(call)
        total += 1
        if total <= MAX_CALLS_SHOWN:
            calls.append(call)
    notes += [note for recording in recordings for note in caveats(recording)]
    if "recordings" in incident.get("cut", ()):
        notes.append("The incident had more recordings than are kept. The middle ones are gone.")
    if total > len(calls):
        notes.append(f"{total - len(calls):,} more calls are in the files; see `ebph-admin show`.")
    return {
        "summary": summary.result(),
        "calls": [*before, *calls],
        "lost": sum(recording.lost for recording in recordings),
        "notes": list(dict.fromkeys(notes)),
        "files": [str(folder / name) for name in incident["recordings"]],
        "lead_up": details.lead_up,
    }

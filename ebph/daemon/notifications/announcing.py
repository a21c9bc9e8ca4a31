"""Which events of an incident are announced: the first, and each that makes it worse."""

import contextlib
import os
import zlib
from pathlib import Path

import ujson

from ebph.decoding import decode
from ebph.model.grouping import MAX_ACTIVE
from ebph.store.state import LogPosition
from ebph.wire.events import IncidentEvent
from ebph.wire.notifications import Announcement
from ebph.wire.replies import Incident

_TAIL_BYTES = 8 << 20
"""How much of the log's end is searched after a crash."""


def _traits(incident: Incident) -> set[str]:
    """The sorts of thing in an incident. It has got worse when it has another."""
    accesses = [it for it in incident["accesses"] if "cause" not in it]
    return {
        *(it["kind"] for it in accesses),
        *(it["act"] for it in accesses if "act" in it),
        *incident.get("techniques", ()),
        *(["run"] if incident["programs"] else ()),
    }


class Announcer:
    """Remembers how bad each recent incident was when it was last announced."""

    def __init__(self) -> None:
        self._traits: dict[int, set[str]] = {}

    def of_incident(self, incident: Incident) -> Announcement:
        """The announcement that an incident is open."""
        number = incident["id"]
        traits = self._traits[number] = self._traits.pop(number, set()) | _traits(incident)
        if len(self._traits) > 2 * MAX_ACTIVE:
            del self._traits[next(iter(self._traits))]
        # IDs begin again at 1 if the state folder is deleted, so the key has the time too.
        key = f"{number}-{incident['time']:.0f}-{len(traits)}"
        return {"key": key, "is_update": False, "time": incident["time"], "incident": incident}

    def of_event(self, event: IncidentEvent) -> Announcement | None:
        """The announcement for an event, unless that only adds more of the same to its incident."""
        is_update = event["type"] == "incident_update"
        if is_update and _traits(event) <= self._traits.get(event["id"], set()):
            return None
        incident = decode(Incident, {**event, "time": event["start_time"]})
        return {**self.of_incident(incident), "is_update": is_update, "time": event["time"]}


def logged_after(log: Path, position: LogPosition) -> list[IncidentEvent]:
    """The events of incidents that a daemon logged, but was killed too soon to save."""
    with log.open("rb") as stream:
        stream.seek(max(os.fstat(stream.fileno()).st_size - _TAIL_BYTES, 0))
        lines = [it for it in stream if it.startswith(b'{"type":"incident')]
    checksums = list(map(zlib.crc32, lines))
    is_found = position.checksum in checksums
    events = []
    for line in lines[checksums.index(position.checksum) + 1 :] if is_found else lines:
        with contextlib.suppress(ValueError):  # a line that the crash cut short
            events.append(decode(IncidentEvent, ujson.loads(line)))
    return [it for it in events if is_found or it["last_time"] > position.time]

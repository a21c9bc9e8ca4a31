"""Which events of an incident are announced: the first, and each that makes it worse."""

import contextlib
import os
import zlib
from pathlib import Path
from typing import NamedTuple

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


class _Announced(NamedTuple):
    traits: frozenset[str] = frozenset()
    accesses: int = 0


class Announcer:
    """Remembers how bad each recent incident was when it was last announced."""

    def __init__(self) -> None:
        self._announced: dict[int, _Announced] = {}

    def of_incident(self, incident: Incident) -> Announcement:
        """The announcement that an incident is open."""
        number = incident["id"]
        traits = self._announced.pop(number, _Announced()).traits | _traits(incident)
        self._announced[number] = _Announced(traits, len(incident["accesses"]))
        if len(self._announced) > 2 * MAX_ACTIVE:
            del self._announced[next(iter(self._announced))]
        # IDs begin again at 1 if the state folder is deleted, so the key has the time too.
        key = f"{number}-{incident['time']:.0f}-{len(traits)}"
        return {"key": key, "is_update": False, "time": incident["time"], "incident": incident}

    def of_event(self, event: IncidentEvent) -> Announcement | None:
        """The announcement for an event, unless that only adds more of the same to its incident."""
        before = self._announced.get(event["id"], _Announced())
        if event["type"] == "incident_update" and _traits(event) <= before.traits:
            return None
        announcement = self.of_incident(decode(Incident, {**event, "time": event["start_time"]}))
        if event["type"] == "incident":
            return announcement
        added = [
            it for it in reversed(event["accesses"][before.accesses :]) if it["kind"] != "load"
        ]
        return {**announcement, "is_update": True, "time": event["time"], "added": added}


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

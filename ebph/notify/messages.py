"""What each message says, whatever its format and its transport."""

import dataclasses
import time
import uuid
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from ebph.cli.status import by_severity
from ebph.model.eviction import incident_item, to_evict
from ebph.model.findings import techniques
from ebph.model.incident import Severity, rank
from ebph.text import counted, listing, roughly
from ebph.wire import containers
from ebph.wire.notifications import Announcement
from ebph.wire.replies import Incident

MessageType = Literal[
    "incident", "incident_update", "digest", "report", "not_monitoring", "monitoring", "test"
]
_GROUPS_SHOWN = 12
_WITHHELD = "The receiver refused the details, so they are left out."


class Line(NamedTuple):
    """ebpH's own words, followed by text that a watched process may have chosen."""

    words: str = ""
    hostile: str = ""
    is_detail: bool = False
    """Whether it is left out where a message must be short."""


@dataclasses.dataclass(frozen=True)
class Message:
    """One message. `id` is the same whenever it is sent again, and `title` is never hostile."""

    id: str
    type: MessageType
    host: str
    time: float
    severity: Severity | None
    title: str
    lines: Sequence[Line]
    gist: str = ""
    """Hostile text that follows the title in a mail's subject."""
    page: str = ""
    """Hostile text that is laid out in columns."""
    incident: Incident | None = None
    data: Mapping[str, object] = dataclasses.field(default_factory=dict)
    """Further fields for programs."""

    def bare(self) -> "Message":
        """The message without hostile text, for a receiver that a filter or a limit made refuse."""
        lines = [Line(_WITHHELD), Line(), *(it for it in self.lines if it.words and not it.hostile)]
        data = {
            name: value for name, value in self.data.items() if name not in ("groups", "report")
        }
        data |= {"incident_ids": [self.incident["id"]]} if self.incident else {}
        return Message(
            _id(self.id),
            self.type,
            self.host,
            self.time,
            self.severity,
            self.title,
            lines,
            data=data,
        )


def _id(*parts: object) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"ebph:{parts}"))


def _when(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(seconds))


def _owner(incident: Incident) -> str:
    return incident["workload"] or incident["path"]


def _details(incident: Incident) -> list[Line]:
    who = incident["user"]
    if login := incident.get("login"):
        who += f", logged in as {login['user']}"
        who += f" from {login['address']}" if login["address"] else ""
    hostile = {
        "Workload": incident["workload"],
        "Container": containers.in_words(incident),
        "User": who,
        "Program": f"{incident['path']} (PID {incident['pid']})",
        "Command": incident["cmdline"],
    }
    own = {
        "Began": _when(incident["time"]),
        "ATT&CK": ", ".join(techniques.in_words(incident.get("techniques", []))),
    }
    return [
        *(Line(f"{label}: ", text, is_detail=True) for label, text in hostile.items() if text),
        *(Line(f"{label}: {text}", is_detail=True) for label, text in own.items() if text),
    ]


def of_announcement(host: str, announcement: Announcement) -> Message:
    """The message for an incident that has opened or got worse."""
    incident, is_update = announcement["incident"], announcement["is_update"]
    number, severity = incident["id"], incident["severity"]
    added = [f"{it['kind']} {it['object']}" for it in announcement.get("added", ())]
    return Message(
        _id(host, announcement["key"]),
        "incident_update" if is_update else "incident",
        host,
        announcement["time"],
        severity,
        f"ebpH on {host}: {severity} incident {number}{' got worse' if is_update else ''}",
        [
            Line(hostile=incident["reason"]),
            *([Line("New: ", listing(added, 3), is_detail=True)] if added else ()),
            Line(is_detail=True),
            *_details(incident),
            Line(is_detail=True),
            Line(f"To look: sudo ebph-admin incident {number}"),
            Line(f"If harmless, and it will recur: sudo ebph-admin accept {number}", "", True),
            Line(f"If a harmless one-off: sudo ebph-admin dismiss {number}", "", True),
        ],
        gist=f"{_owner(incident)} {incident['deed']}",
        incident=incident,
    )


def digest(host: str, announcements: Sequence[Announcement], dropped: range) -> Message:
    """One message for many incidents. `dropped` numbers those that the outbox had no room for.

    A workload has one line for each severity, and users share the lines, so a flood hides nothing.
    """
    incidents = list({it["incident"]["id"]: it["incident"] for it in announcements}.values())
    alike: dict[tuple[str, Severity], list[Incident]] = {}
    for incident in incidents:
        alike.setdefault((_owner(incident), incident["severity"]), []).append(incident)
    groups = sorted(alike.values(), key=lambda it: (-rank(it[0]["severity"]), -len(it)))
    # Reversed, since of equal items the first is evicted first.
    firsts = {place: group[0] for place, group in reversed(list(enumerate(groups)))}
    items = {n: incident_item(it["uid"], _owner(it), it["severity"]) for n, it in firsts.items()}
    left_out = set(to_evict(items, _GROUPS_SHOWN))
    severities = Counter(it["severity"] for it in incidents)
    lines = [
        Line(f"{len(it):,} {it[0]['severity']}, such as incident {it[0]['id']}: ", it[0]["reason"])
        for place, it in enumerate(groups)
        if place not in left_out
    ]
    if rest := Counter(it["severity"] for place in left_out for it in groups[place]):
        lines.append(Line(f"And of {len(left_out):,} more like these: {by_severity(rest)}."))
    if dropped:
        lines.append(Line(f"{len(dropped):,} more waited too long, and were dropped."))
    lines += [
        Line(),
        Line("To look: sudo ebph-admin incidents --open"),
        Line("If harmless: sudo ebph-admin accept --workload NAME, or dismiss", is_detail=True),
    ]
    total = len(incidents) + len(dropped)
    return Message(
        _id(host, [it["key"] for it in announcements], dropped),
        "digest",
        host,
        max((it["time"] for it in announcements), default=time.time()),
        max(severities, key=rank, default="medium"),
        f"ebpH on {host}: {counted(total, 'incident')}"
        + (f" ({by_severity(severities)})" if incidents else ""),
        lines,
        data={
            "count": total,
            "dropped": len(dropped),
            "incident_ids": [it["id"] for it in incidents],
            "groups": [
                {
                    **{
                        name: first.get(name) for name in ("workload", "path", "severity", "reason")
                    },
                    "count": 1 + len(others),
                }
                for first, *others in groups
            ],
        },
    )


def not_monitoring(host: str, since: float, cause: str) -> Message:
    """The message that the daemon has not been monitoring for some time."""
    lines = [
        Line(f"Nothing has been watched since {_when(since)}: ", cause),
        Line("To look: sudo ebph-admin status; systemctl status ebphd"),
    ]
    title = f"ebpH on {host}: not monitoring"
    return Message(_id(host, title, since), "not_monitoring", host, since, "high", title, lines)


def monitoring_again(host: str, since: float, until: float) -> Message:
    """The message that ends `not_monitoring`."""
    lines = [Line(f"Nothing was watched for about {roughly(until - since)}, from {_when(since)}.")]
    title = f"ebpH on {host}: monitoring again"
    return Message(_id(host, title, since), "monitoring", host, until, None, title, lines)


def weekly_report(host: str, due: float, page: str, report: object) -> Message:
    """The message with the text and the fields of `ebph-admin report`."""
    title, lines = f"ebpH on {host}: weekly report", [Line("In full: sudo ebph-admin report")]
    message = Message(_id(host, title, due), "report", host, due, None, title, lines)
    return dataclasses.replace(message, page=page, data={"report": report})


def test(host: str, severity: Severity) -> Message:
    """The message of `ebph-notify test`, for a receiver of some severity."""
    lines = [Line(f"This receiver gets the incidents of {host}, from {severity} up.")]
    title = f"ebpH on {host}: a test"
    return Message(str(uuid.uuid4()), "test", host, time.time(), None, title, lines)

"""What the daemon knows of an open incident beyond its calls: whose it is, and its evidence."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import cast

from ebph.daemon.containers import Container
from ebph.daemon.incidents.callers import LOST_CONTEXT, process_fields
from ebph.daemon.profiles import Entry
from ebph.kernel.events import Context, FindingEvent
from ebph.model.baselines.baseline import Baseline
from ebph.model.calls import name_of
from ebph.model.incident import Incident, Lesson
from ebph.model.pairs import named
from ebph.store.incidents import ProgramFindings, StoredIncident
from ebph.text import CUT, listing, valid_unicode
from ebph.wire.incidents import summarize
from ebph.wire.replies import NamedAccess, ProfileName, Upgrade

MAX_RECORDINGS = 8
_NO_LESSON = Lesson()


def program_key(path: str, key: str, container: str | None) -> str:
    """What the `low` incidents that fold into one have in common. Containers differ by file."""
    return key if container else path


def with_recordings(names: list[str], more: Iterable[str]) -> tuple[list[str], int]:
    """Files of evidence with some more, and how many had no room. The first and the last stay."""
    names = list(dict.fromkeys([*names, *more]))
    surplus = max(len(names) - MAX_RECORDINGS, 0)
    del names[MAX_RECORDINGS // 2 : MAX_RECORDINGS // 2 + surplus]
    return names, surplus


def _findings(entry: Entry, lesson: Lesson) -> ProgramFindings:
    return {
        **entry.names(),
        "sha256": entry.executable.sha256,
        "pairs": named(lesson.pairs),
        "trigrams": sorted(lesson.trigrams),
    }


def _only_refused(incident: Incident) -> list[NamedAccess]:
    made = {it[:2] for it in incident.accesses if not it.lacked_rights}
    return [
        {"kind": it.kind, "object": it.object} for it in incident.accesses if it[:2] not in made
    ]


@dataclass
class Circumstances:
    """The program and the process of an incident's first finding."""

    profile: ProfileName
    entry: Entry | None
    """Its file may be hashed after the incident has begun. An access may have no profile."""
    first: FindingEvent
    cgroup: str
    context: Context | None = None
    baseline: Baseline | None = None
    container: Container | None = None
    recordings: list[str] = field(default_factory=list)
    """That of its first finding comes first."""
    upgrades: list[Upgrade] = field(default_factory=list)
    shipped: set[str] = field(default_factory=set)
    """The libraries among its accesses that are as their packages shipped them."""
    runs_replaced_code: bool = False
    """Its upgrades replaced the file that it still runs, so they vouch for nothing that it does."""
    is_retraining: bool = False
    _recordings_cut: bool = False
    _user: str | None = None

    def add_recording(self, name: str) -> bool:
        """Add a file of evidence, and tell whether another was dropped for it."""
        self.recordings, dropped = with_recordings(self.recordings, [name])
        self._recordings_cut |= bool(dropped)
        return bool(dropped)

    def record(self, incident: Incident, wall_offset: int) -> StoredIncident:
        """All that is known of the incident, as it is stored."""
        context = self.context or LOST_CONTEXT
        process = process_fields(self.first, self.cgroup, context, self.container, self._user)
        self._user = process["user"] if self.context else None
        comm, profile = valid_unicode(context.comm), self.profile
        if not self.entry:
            profile = {**profile, "comm": comm, "path": profile["path"] or comm}
        workload = incident.source.surroundings.workload
        summary = summarize(
            incident,
            profile["comm"],
            comm if incident.first.call else "",
            wall_offset,
            workload or f"A login of {process['user']}",
        )
        cut = {
            "cmdline": context.arguments_cut,
            "ancestry": context.ancestors_cut,
            "cgroup": self.cgroup.startswith(CUT),
            "recordings": self._recordings_cut,
        }
        own = incident.lessons.get(self.entry, _NO_LESSON)
        others = [(it, lesson) for it, lesson in incident.lessons.items() if it is not self.entry]
        return {
            **summary,
            "reason": summary["reason"] + self._about_upgrades(),
            **profile,
            "sha256": self.entry.executable.sha256 if self.entry else None,
            **process,
            "workload": workload,
            "accesses": [{"kind": it.kind, "object": it.object} for it in incident.accesses],
            "state": "open",
            "cut": sorted([*incident.cut, *(name for name in cut if cut[name])]),
            "responses": dict(incident.responses),
            "accepted": None,
            "recordings": list(self.recordings),
            "upgrades": list(self.upgrades),
            "lead_up": [name_of(call) for call in reversed(self.first.window)],
            "marks": [(tid, round((time + wall_offset) / 1e9, 6)) for tid, time in incident.marks],
            "pairs": named(own.pairs),
            "trigrams": sorted(own.trigrams),
            "others": [_findings(cast(Entry, entry), lesson) for entry, lesson in others],
            "refused": _only_refused(incident),
            "closure": None,
        }

    def _about_upgrades(self) -> str:
        if not self.upgrades:
            return ""
        names = listing([f"{it['package']} to {it['version']}" for it in self.upgrades], 2)
        return f", after the upgrade of {names}" + (
            "; it is relearning" if self.is_retraining else ""
        )

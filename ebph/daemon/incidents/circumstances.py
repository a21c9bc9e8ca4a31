"""What the daemon knows of an open incident beyond its calls: whose it is, and its evidence."""

from dataclasses import dataclass, field

from ebph.daemon.incidents.callers import LOST_CONTEXT, process_fields
from ebph.daemon.profiles import Entry
from ebph.kernel.events import Context, KernelEvent
from ebph.model.incident import Incident
from ebph.model.pairs import named
from ebph.store.incidents import StoredIncident
from ebph.text import CUT, valid_unicode
from ebph.wire.incidents import summarize
from ebph.wire.replies import ProfileName

MAX_RECORDINGS = 8


@dataclass
class Circumstances:
    """The program and the process in which an incident began."""

    profile: ProfileName
    entry: Entry | None
    """Its file may be hashed after the incident has begun. An access may have no profile."""
    first: KernelEvent
    context: Context | None = None
    workload: str | None = None
    recordings: list[str] = field(default_factory=list)
    _recordings_cut: bool = False
    _user: str | None = None

    def add_recording(self, name: str) -> bool:
        """Add a file of evidence, and tell whether one was dropped. The first and the last stay."""
        if name not in self.recordings:
            self.recordings.append(name)
        if too_many := len(self.recordings) > MAX_RECORDINGS:
            del self.recordings[MAX_RECORDINGS // 2]
            self._recordings_cut = True
        return too_many

    def record(self, incident: Incident, wall_offset: int) -> StoredIncident:
        """All that is known of the incident, as it is stored."""
        context = self.context or LOST_CONTEXT
        process = process_fields(self.first, context, self._user)
        self._user = process["user"] if self.context else None
        comm, profile = valid_unicode(context.comm), self.profile
        if not self.entry:
            profile = {**profile, "comm": comm, "path": profile["path"] or comm}
        who = profile["comm"], comm
        if incident.accesses:
            who = self.workload or f"A login of {process['user']}", ""
        cut = {
            "cmdline": context.arguments_cut,
            "ancestry": context.ancestors_cut,
            "cgroup": self.first.path.startswith(CUT),
            "recordings": self._recordings_cut,
        }
        return {
            **summarize(incident, *who, wall_offset),
            **profile,
            "sha256": self.entry.executable.sha256 if self.entry else None,
            **process,
            "workload": self.workload,
            "accesses": [{"kind": it.kind, "object": it.object} for it in incident.accesses],
            "count": incident.access_count or 1,
            "state": "open",
            "cut": sorted([*incident.cut, *(name for name in cut if cut[name])]),
            "responses": dict(incident.responses),
            "accepted": None,
            "recordings": list(self.recordings),
            "upgrades": [],
            "lead_up": [],
            "marks": [],
            "pairs": named(incident.pairs),
            "trigrams": sorted(incident.trigrams),
        }

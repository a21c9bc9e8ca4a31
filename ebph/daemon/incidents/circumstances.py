"""What the daemon knows of an open incident beyond its calls: whose it is, and its evidence."""

import functools
import shlex
from dataclasses import dataclass, field

from ebph.host.cgroups import describe_cgroup
from ebph.host.users import user_name
from ebph.kernel.events import Context, KernelEvent
from ebph.model.incident import Incident
from ebph.model.pairs import named
from ebph.store.incidents import StoredIncident
from ebph.text import valid_unicode
from ebph.wire.incidents import summarize
from ebph.wire.replies import ProfileName

MAX_RECORDINGS = 8


@dataclass
class Circumstances:
    """The program and the process in which an incident began."""

    profile: ProfileName
    sha256: str | None
    first: KernelEvent
    context: Context | None = None
    recordings: list[str] = field(default_factory=list)

    def add_recording(self, name: str) -> bool:
        """Add a file of evidence, and tell whether one was dropped. The first and the last stay."""
        if name not in self.recordings:
            self.recordings.append(name)
        if too_many := len(self.recordings) > MAX_RECORDINGS:
            del self.recordings[MAX_RECORDINGS // 2]
        return too_many

    @functools.cached_property
    def _user(self) -> str:
        return user_name(self.first.uid)

    def record(self, incident: Incident, wall_offset: int) -> StoredIncident:
        """All that is known of the incident, as it is stored."""
        context = self.context or Context("", [], [])
        return {
            **summarize(incident, self.profile["comm"], valid_unicode(context.comm), wall_offset),
            **self.profile,
            "sha256": self.sha256,
            "ppid": self.first.ppid,
            "uid": self.first.uid,
            "user": self._user,
            "cmdline": valid_unicode(shlex.join(context.arguments)),
            "ancestry": [{"pid": pid, "comm": valid_unicode(it)} for pid, it in context.ancestors],
            **describe_cgroup(valid_unicode(self.first.path)),
            "responses": dict(incident.responses),
            "accepted": None,
            "recordings": list(self.recordings),
            "pairs": named(incident.pairs),
            "trigrams": sorted(incident.trigrams),
        }

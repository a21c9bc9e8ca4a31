"""What the daemon knows of an open incident beyond its calls: whose it is, and its evidence."""

import shlex
from dataclasses import dataclass, field

from ebph.daemon.profiles import Entry
from ebph.host.cgroups import describe_cgroup
from ebph.host.users import own_root, user_name
from ebph.kernel.events import Context, KernelEvent
from ebph.model.incident import Incident
from ebph.model.pairs import named
from ebph.store.incidents import StoredIncident
from ebph.text import CUT, valid_unicode
from ebph.wire.incidents import summarize
from ebph.wire.replies import ProfileName

MAX_RECORDINGS = 8
_LOST_CONTEXT = Context("", [], [], arguments_cut=True, ancestors_cut=True)


def _command_line(context: Context) -> str:
    """Arguments as a shell would take them, or a title as it is."""
    return context.arguments[0] if context.is_title else shlex.join(context.arguments)


@dataclass
class Circumstances:
    """The program and the process in which an incident began."""

    profile: ProfileName
    entry: Entry
    """Its file may be hashed after the incident has begun."""
    first: KernelEvent
    context: Context | None = None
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
        context = self.context or _LOST_CONTEXT
        cgroup = describe_cgroup(valid_unicode(self.first.path))
        if context.root == own_root() and not cgroup["container"]:
            self._user = self._user or user_name(self.first.uid)
        cut = {
            "cmdline": context.arguments_cut,
            "ancestry": context.ancestors_cut,
            "cgroup": self.first.path.startswith(CUT),
            "recordings": self._recordings_cut,
        }
        return {
            **summarize(incident, self.profile["comm"], valid_unicode(context.comm), wall_offset),
            **self.profile,
            "sha256": self.entry.executable.sha256,
            "ppid": self.first.ppid,
            "uid": self.first.uid,
            "user": self._user or str(self.first.uid),
            "cmdline": valid_unicode(_command_line(context)),
            "ancestry": [{"pid": pid, "comm": valid_unicode(it)} for pid, it in context.ancestors],
            **cgroup,
            "cut": sorted([*incident.cut, *(name for name in cut if cut[name])]),
            "responses": dict(incident.responses),
            "accepted": None,
            "recordings": list(self.recordings),
            "pairs": named(incident.pairs),
            "trigrams": sorted(incident.trigrams),
        }

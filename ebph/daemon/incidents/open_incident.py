"""An open incident in the daemon's hands, with what it has lost so far."""

from dataclasses import dataclass, field

from ebph.daemon.incidents.circumstances import Circumstances
from ebph.model.incident import SEVERITIES, Incident, severity
from ebph.model.shares import Holding


@dataclass
class OpenIncident:
    """An incident that has not ended. It is filed many times, and each loss must count once."""

    incident: Incident
    circumstances: Circumstances
    was_dropped: bool = False
    """It had to give way in the archive, and returns there only by growing more severe."""
    _offered: set[str] = field(default_factory=set)
    _skipped: int = 0

    @property
    def holding(self) -> Holding:
        """Whose it is, and how grave, on the scale of the archive."""
        user, program = self.circumstances.first.uid, self.circumstances.profile["path"]
        if self.incident.accesses:
            program = self.circumstances.workload or program
        return Holding(user, program, 1 + SEVERITIES.index(severity(self.incident)))

    def offer_recording(self, name: str, *, grew_graver: bool) -> None:
        """Add a file of evidence, unless it was offered before.

        An incident keeps its first files, so one in which it `grew_graver` moves in among those.
        """
        if name not in self._offered:
            self._offered.add(name)
            self._skipped += self.circumstances.add_recording(name)
        recordings = self.circumstances.recordings
        if grew_graver:
            if name not in recordings:
                self.circumstances.add_recording(name)
            if recordings[0] != name:
                recordings.remove(name)
                recordings.insert(1, name)

    def take_skipped(self) -> int:
        """How many files of evidence it has had no room for since the last call."""
        skipped, self._skipped = self._skipped, 0
        return skipped

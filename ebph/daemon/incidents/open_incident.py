"""An open incident in the daemon's hands, with what it has lost so far."""

from dataclasses import dataclass, field

from ebph.daemon.incidents.circumstances import Circumstances
from ebph.model.incident import Incident, rank
from ebph.model.shares import Holding


@dataclass
class OpenIncident:
    """An incident that has not ended. It is filed many times, and each loss must count once."""

    incident: Incident
    circumstances: Circumstances
    was_dropped: bool = False
    """It had to give way in the archive, and returns there only with news."""
    _offered: set[str] = field(default_factory=set)
    _skipped: int = 0

    @property
    def holding(self) -> Holding:
        """Whose it is, and how grave, on the scale of the archive."""
        user, program = self.circumstances.first.uid, self.circumstances.profile["path"]
        if self.incident.accesses:
            program = self.incident.source.surroundings.workload or program
        return Holding(user, program, 1 + rank(self.incident.severity))

    def offer_recording(self, name: str) -> None:
        """Add a file of evidence, unless it was offered before."""
        if name not in self._offered:
            self._offered.add(name)
            self._skipped += self.circumstances.add_recording(name)

    def take_skipped(self) -> int:
        """How many files of evidence it has had no room for since the last call."""
        skipped, self._skipped = self._skipped, 0
        return skipped

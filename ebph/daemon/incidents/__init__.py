"""From the kernel's anomalies to incidents that are reported, kept and read back."""

from ebph.daemon.incidents.sources import Whereabouts
from ebph.daemon.incidents.tracker import Incidents

__all__ = ["Incidents", "Whereabouts"]

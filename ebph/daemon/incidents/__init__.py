"""From the kernel's findings to incidents that are reported and kept."""

from ebph.daemon.incidents.active import ActiveIncident
from ebph.daemon.incidents.sources import Membership
from ebph.daemon.incidents.tracker import Incidents

__all__ = ["ActiveIncident", "Incidents", "Membership"]

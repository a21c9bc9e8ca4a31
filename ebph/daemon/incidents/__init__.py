"""Turning the kernel's findings into incidents, which are reported and archived."""

from ebph.daemon.incidents.active import ActiveIncident
from ebph.daemon.incidents.sources import Placement
from ebph.daemon.incidents.tracker import Incidents, ToReport

__all__ = ["ActiveIncident", "Incidents", "Placement", "ToReport"]

"""The handlers of triage: incidents, and mutes."""

from ebph.daemon.api.incidents.commands import IncidentCommands
from ebph.daemon.api.incidents.mutes import MuteCommands

__all__ = ["IncidentCommands", "MuteCommands"]

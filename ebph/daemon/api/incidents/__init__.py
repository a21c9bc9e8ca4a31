"""The handlers of triage: showing incidents, closing and reopening them, and mutes."""

from ebph.daemon.api.incidents.closing import ClosingCommands
from ebph.daemon.api.incidents.mutes import MuteCommands
from ebph.daemon.api.incidents.records import Records
from ebph.daemon.api.incidents.showing import IncidentCommands
from ebph.daemon.api.incidents.undoing import UndoCommands

__all__ = ["ClosingCommands", "IncidentCommands", "MuteCommands", "Records", "UndoCommands"]

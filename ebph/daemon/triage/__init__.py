"""Triage of incidents: accepting, dismissing, undoing, muting, and automatic learning."""

from ebph.daemon.triage.automatic import AutomaticLearning
from ebph.daemon.triage.choosing import LISTED_BY, filters_of, no_such_incident
from ebph.daemon.triage.closing import ClosingCommands
from ebph.daemon.triage.filters import Filters
from ebph.daemon.triage.mutes import MuteCommands, load_mutes
from ebph.daemon.triage.undoing import UndoCommands

__all__ = [
    "LISTED_BY",
    "AutomaticLearning",
    "ClosingCommands",
    "Filters",
    "MuteCommands",
    "UndoCommands",
    "filters_of",
    "load_mutes",
    "no_such_incident",
]

"""Saving the daemon's state: what has changed, when it is written, and what a failure means."""

from ebph.daemon.storage.saver import Storage
from ebph.daemon.storage.tracking import Scope, Tracker, Unsaved, Version

__all__ = ["Scope", "Storage", "Tracker", "Unsaved", "Version"]

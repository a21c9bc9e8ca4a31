"""The daemon's part in notifications: it keeps each incident until ebph-notify has delivered it."""

from ebph.daemon.notifications.outbox import Outbox
from ebph.daemon.notifications.session import NotifierSession

__all__ = ["NotifierSession", "Outbox"]

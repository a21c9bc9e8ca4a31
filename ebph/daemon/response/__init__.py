"""The daemon's half of a response: arming the kernel side, logging it, and ending each hold."""

from ebph.daemon.response.responder import Responder
from ebph.daemon.response.targets import Target

__all__ = ["Responder", "Target"]

"""The daemon's part of a response: arming the kernel side, logging, and ending each hold."""

from ebph.daemon.response.responder import Responder
from ebph.daemon.response.targets import Target

__all__ = ["Responder", "Target"]

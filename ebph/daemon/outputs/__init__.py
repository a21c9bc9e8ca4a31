"""The daemon's outputs: events, warnings of losses, and metrics."""

from ebph.daemon.outputs.events import Outputs, now
from ebph.daemon.outputs.exporter import MetricsExporter
from ebph.daemon.outputs.fields import call_fields, thread_fields
from ebph.daemon.outputs.health import Health
from ebph.daemon.outputs.losses import LossWarnings
from ebph.daemon.outputs.masks import Masks

__all__ = [
    "Health",
    "LossWarnings",
    "Masks",
    "MetricsExporter",
    "Outputs",
    "call_fields",
    "now",
    "thread_fields",
]

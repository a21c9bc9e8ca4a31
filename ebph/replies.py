"""The types that the methods of `ebph.client.Client` return."""

from ebph.wire.replies import Incident, Inspection, Pairs, Process, Profile, Status, WholeIncident
from ebph.wire.triage import Mute
from ebph.wire.workloads import WholeBaseline, Workload

__all__ = [
    "Incident",
    "Inspection",
    "Mute",
    "Pairs",
    "Process",
    "Profile",
    "Status",
    "WholeBaseline",
    "WholeIncident",
    "Workload",
]

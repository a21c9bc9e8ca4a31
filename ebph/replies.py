"""The types that the methods of `ebph.client.Client` return."""

from ebph.wire.replies import Incident, Inspection, Pairs, Process, Profile, Status, WholeIncident
from ebph.wire.workloads import ProcessInWorkload, WholeBaseline, Workload

__all__ = [
    "Incident",
    "Inspection",
    "Pairs",
    "Process",
    "ProcessInWorkload",
    "Profile",
    "Status",
    "WholeBaseline",
    "WholeIncident",
    "Workload",
]

"""The socket's commands, each with the type of its result. Both ends are checked against these."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from ebph.wire import notifications, replies, report, response, triage, workloads

Result = TypeVar("Result")


@dataclass(frozen=True)
class Command(Generic[Result]):
    """A command's name on the socket."""

    name: str


STATUS = Command[replies.Status]("status")
PROCESSES = Command[list[replies.Process]]("processes")
THREADS = Command[list[replies.Process]]("threads")
PROFILES = Command[list[replies.Profile]]("profiles")
INSPECT = Command[replies.Inspection]("inspect")
WORKLOADS = Command[list[workloads.Workload]]("workloads")
BASELINE = Command[workloads.WholeBaseline]("baseline")
INCIDENTS = Command[list[replies.Incident]]("incidents")
INCIDENT = Command[replies.WholeIncident]("incident")
METRICS = Command[replies.Metrics]("metrics")
EXPORT = Command[replies.Export]("export")
ON = Command[replies.Switched]("on")
OFF = Command[replies.Switched]("off")
SAVE = Command[replies.Saved]("save")
RELOAD = Command[replies.Reloaded]("reload")
SET = Command[replies.Assigned]("set")
RESPONSE = Command[replies.Assigned]("response")
RESPONSES = Command[list[response.Responding]]("responses")
REHEARSAL = Command[response.Rehearsal]("rehearsal")
RELEASE = Command[replies.Released]("release")
ACCEPT = Command[triage.Closed]("accept")
DISMISS = Command[triage.Closed]("dismiss")
UNDO = Command[triage.Reopened]("undo")
HISTORY = Command[report.History]("history")
MUTES = Command[list[triage.Mute]]("mutes")
MUTE = Command[triage.ChangedMutes]("mute")
UNMUTE = Command[triage.ChangedMutes]("unmute")
IMPORT = Command[replies.Imported]("import")
NORMALIZE = Command[replies.ChangedProfile]("normalize")
TOLERIZE = Command[replies.ChangedProfile]("tolerize")
SENSITIZE = Command[replies.ChangedProfile]("sensitize")
RESET = Command[replies.ChangedProfile]("reset")
DELETE = Command[replies.Deleted]("delete")
LOCK = Command[replies.ChangedProfile]("lock")
UNLOCK = Command[replies.ChangedProfile]("unlock")
ADD_ENTRY = Command[workloads.ChangedBaseline]("add_entry")
REMOVE_ENTRY = Command[workloads.ChangedBaseline]("remove_entry")
SUBSCRIBE = Command[replies.Subscription]("subscribe")
OUTBOX = Command[notifications.Following]("outbox")
FORGET_RECEIVERS = Command[replies.Change]("forget_receivers")
RECORD = Command[replies.RecordSession]("record")

# With the argument `workload`, these commands have a different type of result.
CHANGES_OF_BASELINE = [
    Command[workloads.ChangedBaseline](each.name)
    for each in (NORMALIZE, TOLERIZE, RESET, LOCK, UNLOCK)
]
DELETE_BASELINE = Command[workloads.WorkloadChange](DELETE.name)
WORKLOAD_RESPONSE = Command[workloads.AssignedToWorkload](RESPONSE.name)

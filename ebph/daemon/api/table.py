"""The socket's one table of commands: who handles each, and what it waits for first."""

from ebph.daemon.api.daemon import DaemonCommands
from ebph.daemon.api.incidents import (
    ClosingCommands,
    IncidentCommands,
    MuteCommands,
    Records,
    UndoCommands,
)
from ebph.daemon.api.profiles import ProfileCommands
from ebph.daemon.api.response import ResponseCommands
from ebph.daemon.api.routing import (
    Change,
    ForWorkload,
    PreviewableChange,
    Query,
    Routes,
    Stream,
    UrgentChange,
)
from ebph.daemon.api.streams import StreamCommands
from ebph.daemon.api.transfer import TransferCommands
from ebph.daemon.api.workloads import WorkloadCommands
from ebph.daemon.app import App
from ebph.wire import commands

# Seconds that a command waits for new files to be hashed, and so for their profiles to be final.
_BRIEFLY = 0.2
_PATIENTLY = 2


def build_routes(app: App) -> Routes:
    """Give each handler the parts of the daemon that it needs."""
    daemon = DaemonCommands(
        app.monitor,
        app.configuration,
        app.status,
        app.profiles,
        app.baselines,
        app.responder,
        app.exporter,
        app.outputs,
    )
    profiles = ProfileCommands(
        app.monitor,
        app.profiles,
        app.containers,
        app.baselines,
        app.responder,
        app.configuration,
        app.turns,
    )
    workloads = WorkloadCommands(app.baselines, app.responder, app.turns)
    incidents = IncidentCommands(app.incidents, app.outputs)
    records = Records(app.incidents)
    closing = ClosingCommands(
        app.monitor, records, app.profiles, app.baselines, app.responder, app.outputs, app.turns
    )
    undoing = UndoCommands(
        app.monitor, records, app.profiles, app.baselines, app.outputs, app.turns
    )
    mutes = MuteCommands(app.outputs.mutes, app.profiles, app.baselines)
    response = ResponseCommands(app.monitor, app.profiles, app.responder, daemon.set)
    transfer = TransferCommands(app.profiles, app.baselines, app.dispatcher, app.turns)
    streams = StreamCommands(app.monitor, app.router, app.outputs)
    return Routes(
        app.dispatcher,
        app.responder,
        app.outputs,
        app.turns,
        Query(commands.STATUS, daemon.status),
        Query(commands.PROCESSES, profiles.processes, _BRIEFLY),
        Query(commands.THREADS, profiles.threads, _BRIEFLY),
        Query(commands.PROFILES, profiles.profiles, _BRIEFLY),
        Query(commands.INSPECT, profiles.inspect, _BRIEFLY),
        Query(commands.WORKLOADS, workloads.workloads),
        Query(commands.BASELINE, workloads.baseline),
        Query(commands.INCIDENTS, incidents.incidents),
        Query(commands.INCIDENT, incidents.incident),
        Query(commands.MUTES, mutes.mutes),
        Query(commands.METRICS, daemon.metrics),
        Query(commands.EXPORT, transfer.export, _PATIENTLY),
        UrgentChange(commands.ON, daemon.on),
        UrgentChange(commands.OFF, daemon.off),
        Change(commands.SAVE, profiles.save, _BRIEFLY),
        Change(commands.RELOAD, daemon.reload),
        Change(commands.SET, daemon.set),
        UrgentChange(commands.RESPONSE, response.response, _BRIEFLY),
        UrgentChange(commands.RELEASE, response.release),
        PreviewableChange(commands.ACCEPT, closing.accept, _BRIEFLY),
        PreviewableChange(commands.DISMISS, closing.dismiss),
        Change(commands.UNDO, undoing.undo, _BRIEFLY),
        Change(commands.MUTE, mutes.mute, _BRIEFLY),
        Change(commands.UNMUTE, mutes.unmute),
        Change(commands.IMPORT, transfer.import_),
        Change(commands.NORMALIZE, profiles.change, _BRIEFLY),
        Change(commands.TOLERIZE, profiles.change, _BRIEFLY),
        Change(commands.SENSITIZE, profiles.change, _BRIEFLY),
        Change(commands.RESET, profiles.change, _BRIEFLY),
        Change(commands.DELETE, profiles.delete, _BRIEFLY),
        Change(commands.LOCK, profiles.change, _BRIEFLY),
        Change(commands.UNLOCK, profiles.change, _BRIEFLY),
        Change(commands.ADD_ENTRY, workloads.add_entry),
        Change(commands.REMOVE_ENTRY, workloads.remove_entry),
        *(ForWorkload(Change(each, workloads.change)) for each in commands.CHANGES_OF_BASELINE),
        ForWorkload(Change(commands.DELETE_BASELINE, workloads.delete)),
        ForWorkload(UrgentChange(commands.WORKLOAD_RESPONSE, workloads.response)),
        ForWorkload(Query(commands.EXPORT, transfer.export_baseline)),
        Stream(commands.SUBSCRIBE, streams.subscribe),
        Stream(commands.RECORD, streams.record),
    )

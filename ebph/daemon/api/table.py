"""The socket's one table of commands: who handles each, and what it waits for first."""

from ebph.daemon.api.daemon import DaemonCommands
from ebph.daemon.api.incidents import (
    ClosingCommands,
    IncidentCommands,
    MuteCommands,
    Records,
    UndoCommands,
)
from ebph.daemon.api.overrides import Overrides
from ebph.daemon.api.profiles import ProfileCommands
from ebph.daemon.api.response import ResponseCommands
from ebph.daemon.api.routing import (
    Change,
    Given,
    PreviewableChange,
    Query,
    Routes,
    Stream,
    UrgentChange,
)
from ebph.daemon.api.saving import Store
from ebph.daemon.api.streams import StreamCommands
from ebph.daemon.api.transfer import TransferCommands
from ebph.daemon.api.workloads import WorkloadCommands
from ebph.daemon.app import App
from ebph.paths import Paths
from ebph.wire import commands
from ebph.wire.requests import TARGET_ARGUMENTS

# Seconds that a command waits for new files to be hashed, and so for their profiles to be final.
_BRIEFLY = 0.2
_PATIENTLY = 2


_WORKLOAD = ("workload",)


def build_routes(app: App, paths: Paths, overrides: Overrides) -> Routes:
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
        overrides,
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
    workloads = WorkloadCommands(app.baselines, app.responder, app.outputs, app.turns)
    incidents = IncidentCommands(app.incidents, app.outputs)
    records = Records(app.incidents)
    closing = ClosingCommands(
        app.monitor, records, app.profiles, app.baselines, app.responder, app.outputs, app.turns
    )
    undoing = UndoCommands(app.monitor, records, app.profiles, app.baselines, app.turns)
    mutes = MuteCommands(app.outputs.mutes, app.profiles, app.baselines)
    response = ResponseCommands(app.monitor, app.profiles, app.baselines, app.responder, daemon.set)
    transfer = TransferCommands(app.profiles, app.baselines, app.dispatcher, app.turns)
    streams = StreamCommands(app.monitor, app.router, app.outputs)
    of_profiles = [Store(paths.profiles, app.profiles.save_changes)]
    of_baselines = [Store(paths.baselines, app.baselines.save_changes)]
    of_incidents = [Store(paths.incidents, app.incidents.save_changes)]
    of_mutes = [Store(paths.mutes, app.outputs.mutes.save_changes)]
    of_daemon = [Store(None, overrides.save)]
    # A crash between two of these must not leave something taught that `undo` does not know of.
    of_accept = of_incidents + of_profiles + of_baselines
    of_undo = of_profiles + of_baselines + of_incidents
    of_all_responses = of_daemon + of_profiles + of_baselines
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
        Query(commands.RESPONSES, response.responses, _BRIEFLY),
        Query(commands.REHEARSAL, response.rehearsal, _BRIEFLY),
        UrgentChange(commands.ON, daemon.on, of_daemon),
        UrgentChange(commands.OFF, daemon.off, of_daemon),
        Change(commands.SAVE, profiles.save, [], _BRIEFLY),
        Change(commands.RELOAD, daemon.reload, of_daemon),
        Change(commands.SET, daemon.set, of_daemon),
        UrgentChange(commands.RESPONSE, response.of_setting, of_daemon),
        UrgentChange(commands.RELEASE, response.release, []),
        PreviewableChange(commands.ACCEPT, closing.accept, of_accept, _BRIEFLY),
        PreviewableChange(commands.DISMISS, closing.dismiss, of_incidents),
        Change(commands.UNDO, undoing.undo, of_undo, _BRIEFLY),
        Change(commands.MUTE, mutes.mute, of_mutes, _BRIEFLY),
        Change(commands.UNMUTE, mutes.unmute, of_mutes),
        Change(commands.IMPORT, transfer.import_, of_profiles + of_baselines),
        Change(commands.NORMALIZE, profiles.change, of_profiles, _BRIEFLY),
        Change(commands.TOLERIZE, profiles.change, of_profiles, _BRIEFLY),
        Change(commands.SENSITIZE, profiles.change, of_profiles, _BRIEFLY),
        Change(commands.RESET, profiles.change, of_profiles, _BRIEFLY),
        Change(commands.DELETE, profiles.delete, of_profiles, _BRIEFLY),
        Change(commands.LOCK, profiles.change, of_profiles, _BRIEFLY),
        Change(commands.UNLOCK, profiles.change, of_profiles, _BRIEFLY),
        Change(commands.ADD_ENTRY, workloads.add_entry, of_baselines),
        Change(commands.REMOVE_ENTRY, workloads.remove_entry, of_baselines),
        Given(("all",), UrgentChange(commands.RESPONSE, response.of_everything, of_all_responses)),
        *(
            Given(_WORKLOAD, Change(each, workloads.change, of_baselines))
            for each in commands.CHANGES_OF_BASELINE
        ),
        Given(_WORKLOAD, Change(commands.DELETE_BASELINE, workloads.delete, of_baselines)),
        Given(
            _WORKLOAD, UrgentChange(commands.WORKLOAD_RESPONSE, workloads.response, of_baselines)
        ),
        Given(_WORKLOAD, Query(commands.EXPORT, transfer.export_baseline)),
        Given(
            TARGET_ARGUMENTS,
            UrgentChange(commands.RESPONSE, response.of_profile, of_profiles, _BRIEFLY),
        ),
        Stream(commands.SUBSCRIBE, streams.subscribe),
        Stream(commands.RECORD, streams.record),
    )

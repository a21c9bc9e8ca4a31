"""The table of the socket's commands: the handler of each, and what it waits for first."""

from typing import Any

from ebph.daemon.api.daemon import DaemonCommands
from ebph.daemon.api.incidents import IncidentCommands
from ebph.daemon.api.overrides import Overrides
from ebph.daemon.api.profiles import ProfileCommands
from ebph.daemon.api.response import ResponseCommands
from ebph.daemon.api.routing import (
    Change,
    PreviewableChange,
    Query,
    Route,
    Routes,
    SavedIn,
    Stream,
    UrgentChange,
    Variant,
)
from ebph.daemon.api.streams import StreamCommands
from ebph.daemon.api.transfer import TransferCommands
from ebph.daemon.api.workloads import WorkloadCommands
from ebph.daemon.app import App
from ebph.daemon.triage import ClosingCommands, UndoCommands
from ebph.wire import commands
from ebph.wire.requests import TARGET_ARGUMENTS

# How many seconds a command waits for new files to be hashed, which settles their profiles.
_SHORT_WAIT = 0.2
_LONG_WAIT = 2

_WORKLOAD = ("workload",)


def build_routes(app: App, overrides: Overrides) -> Routes:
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
        app.storage,
        app.outputs,
        app.turns,
        app.report_incidents,
    )
    workloads = WorkloadCommands(app.baselines, app.responder, app.outputs, app.turns)
    incidents, mutes = IncidentCommands(app.incidents, app.storage, app.outputs), app.mutes
    taught = app.monitor, app.incidents, app.profiles, app.baselines
    closing = ClosingCommands(*taught, app.responder, app.storage, app.outputs, app.turns)
    undoing = UndoCommands(*taught, app.storage, app.turns)
    response = ResponseCommands(app.monitor, app.profiles, app.baselines, app.responder, daemon.set)
    transfer = TransferCommands(app.profiles, app.baselines, app.dispatcher, app.storage, app.turns)
    streams = StreamCommands(app.monitor, app.router, app.notifier, app.outputs)
    routes: list[Route[Any]] = [
        Query(commands.STATUS, daemon.status),
        Query(commands.PROCESSES, profiles.processes, _SHORT_WAIT),
        Query(commands.THREADS, profiles.threads, _SHORT_WAIT),
        Query(commands.PROFILES, profiles.profiles, _SHORT_WAIT),
        Query(commands.INSPECT, profiles.inspect, _SHORT_WAIT),
        Query(commands.WORKLOADS, workloads.workloads),
        Query(commands.BASELINE, workloads.baseline),
        Query(commands.INCIDENTS, incidents.incidents),
        Query(commands.INCIDENT, incidents.incident),
        Query(commands.HISTORY, incidents.history),
        Query(commands.MUTES, mutes.mutes),
        Query(commands.METRICS, daemon.metrics),
        Query(commands.EXPORT, transfer.export, _LONG_WAIT),
        Query(commands.RESPONSES, response.responses, _SHORT_WAIT),
        Query(commands.REHEARSAL, response.rehearsal, _SHORT_WAIT),
        UrgentChange(commands.ON, daemon.on, saved_in=SavedIn.OVERRIDES),
        UrgentChange(commands.OFF, daemon.off, saved_in=SavedIn.OVERRIDES),
        Change(commands.SAVE, profiles.save, _SHORT_WAIT, SavedIn.NOTHING),
        Change(commands.RELOAD, daemon.reload, saved_in=SavedIn.OVERRIDES),
        Change(commands.SET, daemon.set, saved_in=SavedIn.OVERRIDES),
        UrgentChange(commands.RESPONSE, response.of_setting, saved_in=SavedIn.OVERRIDES),
        UrgentChange(commands.RELEASE, response.release, saved_in=SavedIn.NOTHING),
        PreviewableChange(commands.ACCEPT, closing.accept, _SHORT_WAIT),
        PreviewableChange(commands.DISMISS, closing.dismiss),
        Change(commands.UNDO, undoing.undo, _SHORT_WAIT),
        Change(commands.MUTE, mutes.mute, _SHORT_WAIT),
        Change(commands.UNMUTE, mutes.unmute),
        Change(commands.IMPORT, transfer.import_),
        Change(commands.NORMALIZE, profiles.change, _SHORT_WAIT),
        Change(commands.TOLERIZE, profiles.change, _SHORT_WAIT),
        Change(commands.SENSITIZE, profiles.change, _SHORT_WAIT),
        Change(commands.RESET, profiles.change, _SHORT_WAIT),
        Change(commands.DELETE, profiles.delete, _SHORT_WAIT),
        Change(commands.LOCK, profiles.change, _SHORT_WAIT),
        Change(commands.UNLOCK, profiles.change, _SHORT_WAIT),
        Change(commands.ADD_ENTRY, workloads.add_entry),
        Change(commands.REMOVE_ENTRY, workloads.remove_entry),
        Change(commands.FORGET_RECEIVERS, lambda _: app.notifier.forget()),
        Stream(commands.OUTBOX, streams.outbox),
        Stream(commands.SUBSCRIBE, streams.subscribe),
        Stream(commands.RECORD, streams.record),
    ]
    variants = [
        Variant(
            ("all",),
            UrgentChange(
                commands.RESPONSE,
                response.of_everything,
                saved_in=SavedIn.DATABASE | SavedIn.OVERRIDES,
            ),
        ),
        *(
            Variant(_WORKLOAD, Change(each, workloads.change))
            for each in commands.CHANGES_OF_BASELINE
        ),
        Variant(_WORKLOAD, Change(commands.DELETE_BASELINE, workloads.delete)),
        Variant(_WORKLOAD, UrgentChange(commands.WORKLOAD_RESPONSE, workloads.response)),
        Variant(_WORKLOAD, Query(commands.EXPORT, transfer.export_baseline)),
        Variant(
            TARGET_ARGUMENTS,
            UrgentChange(commands.RESPONSE, response.of_profile, _SHORT_WAIT),
        ),
    ]
    return Routes(
        app.dispatcher,
        app.responder,
        app.outputs,
        app.storage,
        overrides,
        app.turns,
        routes,
        variants,
    )

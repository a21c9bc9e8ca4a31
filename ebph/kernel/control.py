"""The `struct control` that the daemon shares with the kernel side.

The layout and the meaning of each field are in bpf/shared/control.h. These classes only tell mypy
of the fields that Python uses, and tests/unit/kernel/test_views.py checks them against the header.
"""

import ctypes
import os
from typing import Protocol, cast

from ebph.kernel.layout import ENUMS, STRUCTS
from ebph.kernel.loader.module import Module
from ebph.settings.fields import Settings


class ControlScope(Protocol):
    """Who is watched."""

    daemon: int
    guardian: int
    monitoring: int
    max_threads: int
    under: int


class ControlDetect(Protocol):
    """The settings of bpf/detect/."""

    normal_wait: int
    normal_factor: int
    anomaly_limit: int
    tolerize_limit: int
    settle_on: int
    rarity: int
    rarity_limit: int


class ControlReport(Protocol):
    """The settings of bpf/report/."""

    event_interval: int
    event_burst: int
    log_sequences: int


class ControlRespond(Protocol):
    """The settings of bpf/respond/, and its deadline."""

    mode: int
    hold_until: int
    refuses_execs: int
    refuses_programs: int
    delay_unit: int
    max_delay: int
    exec_limit: int
    ignores_low: int


class Recording(Protocol):
    """A recording's limits, and how many records it has lost."""

    until: int
    room: int
    lost: int
    ending: int


class ControlSession(Protocol):
    """The recording that an operator asked for."""

    tag: int
    scope: int
    pid: int
    client: int
    every_call: int
    recording: Recording


class ControlIdentity(Protocol):
    """The settings of bpf/identity/, and its count of profiles."""

    max_profiles: int
    inherit: int
    scripts: int
    seed: int
    profile_offset: int
    profiles_created: int
    serials: int


class ControlRecord(Protocol):
    """The settings of evidence, and how many recordings of it have begun and ended."""

    evidence_time: int
    evidence_size: int
    evidence_begun: int
    evidence_ended: int


class ControlAccess(Protocol):
    """The settings of bpf/access/."""

    enabled: int
    repeated: int


class Lineage(Protocol):
    """The two keys by which a file that was replaced is found again."""

    place: int
    inode: int


class ControlAnswer(Protocol):
    """The kernel's answer to the last command."""

    result: int
    ref: int
    file: ctypes.Structure
    lineage: Lineage


class Control(Protocol):
    """The whole of `struct control`."""

    scope: ControlScope
    detect: ControlDetect
    report: ControlReport
    respond: ControlRespond
    session: ControlSession
    identity: ControlIdentity
    record: ControlRecord
    access: ControlAccess
    answer: ControlAnswer
    wall_offset: int
    blocks_taken: int
    preemption: int


def open_control(module: Module) -> Control:
    """The module's `struct control`, with this process as its daemon."""
    control = cast(Control, STRUCTS["control"].from_buffer(module.memory("control_map")))
    control.scope.daemon = os.getpid()
    return control


def write_settings(control: Control, settings: Settings) -> None:
    """Write the settings that the BPF programs use."""
    control.scope.max_threads = settings.max_threads
    control.detect.normal_wait = round(settings.normal_wait * 1e9)
    control.detect.normal_factor = round(settings.normal_factor * 1000)
    control.detect.anomaly_limit = settings.anomaly_limit
    control.detect.tolerize_limit = settings.tolerize_limit
    control.detect.settle_on = ENUMS["settle_on"].index(settings.settle_on)
    control.detect.rarity = settings.detectors == "combined"
    control.detect.rarity_limit = settings.rarity_limit
    control.report.event_interval = 10**9 // settings.event_rate
    control.report.event_burst = settings.event_burst
    control.report.log_sequences = settings.log_sequences
    control.respond.mode = ENUMS["response"].index(settings.response)
    control.respond.delay_unit = round(settings.delay_factor * 1e7)
    control.respond.max_delay = round(settings.max_delay * 1e9)
    control.respond.exec_limit = settings.exec_limit
    control.respond.ignores_low = settings.response_severity != "low"
    control.record.evidence_time = round(settings.evidence_time * 1e9) if settings.evidence else 0
    control.record.evidence_size = settings.evidence_kib << 10
    control.identity.max_profiles = settings.max_profiles
    control.identity.inherit = settings.on_replace == "inherit"
    control.identity.scripts = settings.scripts == "own"

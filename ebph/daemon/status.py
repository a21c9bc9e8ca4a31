"""What the daemon tells about itself, its threads and its profiles."""

import math
import os
import time
from collections import Counter

from ebph import __version__
from ebph.daemon.app import Daemon
from ebph.daemon.profiles.catalog import Entry
from ebph.kernel.pool import BLOCK_BYTES
from ebph.model.pairs import named
from ebph.model.profile import Status, calls_to_freeze
from ebph.model.state import State
from ebph.settings.fields import Settings
from ebph.text import duration, local_time
from ebph.wire.protocol import Json


def status(daemon: Daemon) -> Json:
    """The daemon at a glance."""
    monitor, settings, counters = daemon.monitor, daemon.settings, daemon.counters()
    entries = monitor.threads()
    threads = [thread for thread in entries if thread.ref]
    statuses, problems = monitor.profiles.statuses(), daemon.problems()
    tally = Counter(statuses.values())
    checked = {each.pid for each in threads if statuses.get(each.ref, Status.TRAINING).testing}
    if len(monitor.profiles) >= settings.max_profiles:
        problems.append("the profile table is full: raise max_profiles")
    if len(entries) >= settings.max_threads:
        problems.append("the thread table is full: raise max_threads")
    return {
        "monitoring": monitor.monitoring,
        "degraded": bool(problems),
        "problems": problems,
        "syscalls": counters.pop("syscalls"),
        "processes": len({thread.pid for thread in threads}),
        "processes_checked": len(checked),
        "threads": len(threads),
        "thread_entries": len(entries),
        "profiles": len(daemon.catalog),
        "profiles_by_status": {each.value: tally[each] for each in Status},
        "anomalies": counters.pop("anomalies"),
        "incidents": daemon.incidents.reported,
        "incidents_by_severity": daemon.incidents.reached,
        "incidents_kept": len(daemon.casebook.rows),
        "lost_events": counters["anomalies_lost"] + counters["notices_lost"],
        "rate_limited_events": counters["anomalies_limited"] + counters["notices_limited"],
        "response": "audit"
        if daemon.responder.problem and settings.response == "enforce"
        else settings.response,
        "exec_refusal": daemon.responder.exec_refusal,
        "held": len(daemon.responder.held()),
        "hooks": settings.hooks,
        "attached": monitor.hooks.attached,
        "scope": vars(daemon.scope),
        "pid": os.getpid(),
        "version": __version__,
        "started": daemon.started,
        "last_save": daemon.saver.last_save,
        "profile_memory": monitor.pool.size,
        "counters": counters,
        "settings": settings.shown(),
    }


def _progress(state: State, settings: Settings) -> float:
    """Half of the way to normal is settling, and the other half is the wait."""
    if state.status is Status.TRAINING:
        needed = calls_to_freeze(state.train_count, state.last_mod, settings.normal_factor)
        return state.last_mod / (state.last_mod + max(1, needed)) / 2
    left = max(0, state.due / 1e9 - time.time())
    return 1 - left / max(left, settings.normal_wait) / 2 if left else 1


def _summary(entry: Entry, state: State, settings: Settings) -> Json:
    return entry.names() | {
        "status": state.status.value,
        "count": state.count,
        "train_count": state.train_count,
        "last_mod": state.last_mod,
        "anomalies": state.anomalies,
        "normal_time": state.normal_time,
        "progress": math.floor(100 * _progress(state, settings)) / 100,
    }


def summary(daemon: Daemon, entry: Entry) -> Json:
    """One profile as a row."""
    return _summary(entry, daemon.monitor.profiles.state(entry.ref), daemon.settings)


def profiles(daemon: Daemon) -> list[Json]:
    """Every profile, by name."""
    entries = sorted(
        daemon.catalog, key=lambda entry: (entry.executable.name, entry.executable.key)
    )
    return [summary(daemon, entry) for entry in entries]


def threads(daemon: Daemon, *, one_per_process: bool) -> list[Json]:
    """The threads that have a profile. A process goes by its leader, and its highest LFC."""
    rows: dict[int, Json] = {}
    summaries: dict[int, Json] = {}
    watched, held = daemon.monitor.threads(), daemon.responder.held()
    for thread in sorted(watched, key=lambda each: (each.pid, each.tid != each.pid, each.tid)):
        lfc = 0 if thread.pardoned else thread.lfc
        if one_per_process and thread.pid in rows:
            rows[thread.pid]["lfc"] = max(rows[thread.pid]["lfc"], lfc)
        elif entry := daemon.catalog.by_ref.get(daemon.monitor.profiles.follow(thread.ref)):
            if entry.ref not in summaries:
                summaries[entry.ref] = summary(daemon, entry)
            row = {"pid": thread.pid, "tid": thread.tid, **summaries[entry.ref], "lfc": lfc}
            row["held"] = thread.pid in held
            rows[thread.pid if one_per_process else thread.tid] = row
    return list(rows.values())


def outlook(state: State, settings: Settings, *, learnt: bool) -> str:
    """Why a profile has its status, and what would change it."""
    wait = duration(settings.normal_wait)
    if state.status is Status.LOCKED:
        return "Locked: it reports anomalies and learns nothing until it is unlocked."
    if state.status is Status.NORMAL:
        left = max(1, settings.anomaly_limit + 1 - state.limit_progress)
        return f"Normal: {left} more scattered anomalies would return it to training."
    if state.status is Status.FROZEN:
        left_time = duration(max(0, math.ceil(state.due / 1e9 - time.time())))
        when = f"{local_time(state.due / 1e9)}, in {left_time}"
        return (
            f"Not yet normal: it is stable, and turns normal at {when}, unless it sees a new pair."
        )
    if not learnt:
        return f"Not yet normal: it has learnt nothing. It must run, settle, and then wait {wait}."
    needed = max(1, calls_to_freeze(state.train_count, state.last_mod, settings.normal_factor))
    return (
        f"Not yet normal: its last new pair came {state.last_mod} calls ago. After {needed} more "
        f"calls without one it freezes, and {wait} later it turns normal: at "
        f"{local_time(time.time() + settings.normal_wait)} at the earliest."
    )


def details(daemon: Daemon, entry: Entry) -> Json:
    """All that is known of one profile."""
    kernel, executable = daemon.monitor.profiles, entry.executable
    state = kernel.state(entry.ref)
    train, test = kernel.pairs(entry.ref).sets()
    return _summary(entry, state, daemon.settings) | {
        "sha256": executable.sha256,
        "superseded": daemon.catalog.is_superseded(entry),
        "missing_since": round(executable.missing_since / 1e9, 3) or None,
        "limit_progress": state.limit_progress,
        "response": daemon.responder.mode_of(entry.ref),
        "own_response": state.response.value,
        "memory": kernel.size(entry.ref) * BLOCK_BYTES,
        "outlook": outlook(state, daemon.settings, learnt=bool(train)),
        "train": named(train),
        "test": named(test),
    }

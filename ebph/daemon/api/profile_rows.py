"""A profile as a row, and its way to normal in words."""

import math
import time

from ebph.daemon.profiles import Entry
from ebph.model.profile import Status, calls_to_freeze
from ebph.model.state import State
from ebph.settings.fields import Settings
from ebph.text import duration, local_time
from ebph.wire import replies


def _progress(state: State, settings: Settings) -> float:
    """How near normal a profile is, from 0 to 1. Half is settling, and half is the wait."""
    if state.status is Status.TRAINING:
        needed = calls_to_freeze(state.train_count, state.last_mod, settings.normal_factor)
        return state.last_mod / (state.last_mod + max(1, needed)) / 2
    left = max(0, state.due / 1e9 - time.time())
    return 1 - left / max(left, settings.normal_wait) / 2 if left else 1


def profile_row(entry: Entry, state: State, settings: Settings) -> replies.Profile:
    """A profile as `ebph-ps -p` lists it."""
    return {
        **entry.names(),
        "status": state.status.value,
        "count": state.count,
        "train_count": state.train_count,
        "last_mod": state.last_mod,
        "anomalies": state.anomalies,
        "normal_time": state.normal_time,
        "progress": math.floor(100 * _progress(state, settings)) / 100,
    }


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

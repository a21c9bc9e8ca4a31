"""Describes a profile for listings and `inspect`, including its progress toward normal."""

import math
import time

from ebph.model.pairs import named
from ebph.model.profile import BUSY_CALLS, Status
from ebph.model.state import State
from ebph.settings.fields import Settings
from ebph.store.format import Executable, StoredProfile
from ebph.text import duration, local_time, valid_unicode
from ebph.wire import replies


def _freezes_as_busy(state: State, settings: Settings) -> bool:
    """Whether a training profile will be busy by the time that it freezes."""
    rules = settings.rules
    needed = rules.calls_to_freeze(state.train_count, state.last_mod)
    return rules.is_busy(state.train_count + needed)


def _progress(state: State, settings: Settings) -> float:
    """Progress toward normal, from 0 to 1. Training is the first half, and the wait the second."""
    if state.status is Status.TRAINING:
        needed = max(1, settings.rules.calls_to_freeze(state.train_count, state.last_mod))
        done = state.train_count if _freezes_as_busy(state, settings) else state.last_mod
        return done / (done + needed) / 2
    left = max(0, state.due / 1e9 - time.time())
    return 1 - left / max(left, settings.normal_wait) / 2 if left else 1


def names_of(file: Executable) -> replies.ProfileName:
    """How events and lists refer to the profile of a file."""
    return {
        "key": str(file.key),
        "comm": valid_unicode(file.name),
        "path": valid_unicode(file.path),
    }


def profile_row(file: Executable, state: State, settings: Settings) -> replies.Profile:
    """A profile as `ebph-ps -p` lists it."""
    return {
        **names_of(file),
        "status": state.status.value,
        "count": state.count,
        "train_count": state.train_count,
        "last_mod": state.last_mod,
        "anomalies": state.anomalies,
        "normal_time": state.normal_time,
        "progress": math.floor(100 * _progress(state, settings)) / 100,
    }


def inspection(
    stored: StoredProfile,
    settings: Settings,
    *,
    superseded: bool,
    response: str,
    memory: int,
    other_file: bool = False,
    monitoring: bool = True,
) -> replies.Inspection:
    """The reply to `inspect`.

    `other_file` means that a file which has not yet run has replaced this one.
    """
    file, state, (train, test) = stored.executable, stored.state, stored.pairs.sets()
    sentences = _caveats(
        file, settings, superseded=superseded, other_file=other_file, monitoring=monitoring
    )
    return {
        **profile_row(file, state, settings),
        "sha256": file.sha256,
        "superseded": superseded,
        "missing_since": round(file.missing_since / 1e9, 3) or None,
        "limit_progress": state.limit_progress,
        "response": response,
        "own_response": state.response.value,
        "memory": memory,
        "outlook": " ".join([*sentences, _outlook(state, settings, learnt=bool(train))]),
        "train": named(train),
        "test": named(test),
    }


def _caveats(
    file: Executable, settings: Settings, *, superseded: bool, other_file: bool, monitoring: bool
) -> list[str]:
    """Sentences that say why a profile sees no calls, whatever its status."""
    found = [] if monitoring else ["Monitoring is off, so no call is checked or learnt."]
    if file.file.is_awaited:
        found.append("It is an import, and does nothing until a file with its content runs here.")
    elif superseded:
        found.append(
            "Its file has been replaced: only processes that still run the old one use it."
        )
    elif other_file:
        start = "from this profile" if settings.on_replace == "inherit" else "empty if it differs"
        found.append(f"Its file has been replaced by one that has not run, and will start {start}.")
    elif file.missing_since:
        found.append("Its file is gone, so it will expire unless the file comes back.")
    return found


def _outlook(state: State, settings: Settings, *, learnt: bool) -> str:
    """Why a profile has its status, and what would change it."""
    rules, wait = settings.rules, duration(settings.normal_wait)
    unit = "step" if settings.settle_on == "steps" else "pair"
    is_busy = rules.is_busy(state.train_count)
    if state.status is Status.LOCKED:
        return "Locked: it reports anomalies and learns nothing until it is unlocked."
    if state.status is Status.NORMAL:
        left = max(1, settings.anomaly_limit + 1 - state.limit_progress)
        if is_busy:
            return (
                f"Normal, and busy: after {left} more scattered anomalies, their pairs join its "
                "testing set. A sensitive call that it never made joins only by accept."
            )
        counted = "anomalies" if unit == "pair" else "anomalies with a new step"
        return f"Normal: {left} more scattered {counted} would return it to training."
    if state.status is Status.FROZEN:
        left_time = duration(max(0, math.ceil(state.due / 1e9 - time.time())))
        when = f"{local_time(state.due / 1e9)}, in {left_time}"
        unless = "unless it makes a new call" if is_busy else f"unless it sees a new {unit}"
        return f"Not yet normal: it is stable, and turns normal at {when}, {unless}."
    if not learnt:
        return f"Not yet normal: it has learnt nothing. It must run, settle, and then wait {wait}."
    needed = max(1, rules.calls_to_freeze(state.train_count, state.last_mod))
    if _freezes_as_busy(state, settings):
        return (
            f"Not yet normal: after {needed:,} more calls it has made {BUSY_CALLS:,}, and freezes "
            f"whatever their order. It turns normal {wait} later, unless it makes a new call."
        )
    return (
        f"Not yet normal: its last new {unit} came {state.last_mod:,} calls ago. After {needed:,} "
        f"more calls without one it freezes, and {wait} later it turns normal. The wait does not "
        "begin until it has made those calls."
    )

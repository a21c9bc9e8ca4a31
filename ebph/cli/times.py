"""Argument types for durations and points in time."""

import argparse
import datetime
import re
import time

from ebph.settings.kinds import time_span
from ebph.text import duration

_MAX_CHARACTERS = 64
_CLOCK = re.compile(r"(\d{1,2}):(\d\d)(?::(\d\d))?", re.ASCII)
_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d.*)?", re.ASCII)
_AGO = time_span(0)


def _seconds(text: str) -> float:
    """Parse a duration. It needs a unit, since a bare number could be a year or a timestamp."""
    if len(text) > _MAX_CHARACTERS or not text[-1:].isalpha():
        raise ValueError
    return float(_AGO.parse(text))


def moment(text: str, now: float) -> float:
    """The timestamp for a duration ago, a local date or a time of day; or else ValueError.

    A time of day that is still to come today means yesterday's.
    """
    text = text.strip()
    today = datetime.datetime.fromtimestamp(now).replace(hour=0, minute=0, second=0, microsecond=0)
    day = datetime.timedelta(days=1)
    if text.lower() in ("today", "yesterday"):
        return (today if text.lower() == "today" else today - day).timestamp()
    if clock := _CLOCK.fullmatch(text):
        hour, minute, second = map(int, clock.groups("0"))
        then = today.replace(hour=hour, minute=minute, second=second)
        return (then if then.timestamp() <= now else then - day).timestamp()
    if _DATE.fullmatch(text):
        try:
            return max(datetime.datetime.fromisoformat(text).timestamp(), 0)
        except OverflowError:
            raise ValueError from None
    return now - _seconds(text)


def since(text: str) -> float:
    """The value of `--since`, in seconds since the epoch."""
    try:
        return moment(text, time.time())
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text[:_MAX_CHARACTERS]!r} is neither a duration of up to 3650d, such as 2h or "
            "1d12h, nor a local time, such as 14:30, 2026-12-25 or '2026-12-25 14:30'"
        ) from None


def length(text: str, most: float) -> float:
    """A duration such as `2h` in seconds, from 1 to `most`."""
    try:
        if 1 <= (seconds := _seconds(text.strip())) <= most:
            return seconds
    except ValueError:
        pass
    limit = f"{most // 86400:.0f}d" if most % 86400 == 0 else duration(most)
    raise argparse.ArgumentTypeError(
        f"{text[:_MAX_CHARACTERS]!r} is not a duration from 1s to {limit}, such as 30m or 1d12h"
    )

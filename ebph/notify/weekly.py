"""The weekly report: when it is due, and its message."""

import contextlib
import datetime
import io
import threading

from ebph.cli.report import gathering, view
from ebph.notify import messages
from ebph.paths import Paths

_HOUR = 8
_WEEK = datetime.timedelta(weeks=1)
_printing = threading.Lock()


def last_due(now: float) -> float:
    """The last Monday at 08:00, in local time."""
    today = datetime.datetime.fromtimestamp(now)
    monday = today - datetime.timedelta(days=today.weekday())
    due = monday.replace(hour=_HOUR, minute=0, second=0, microsecond=0)
    return (due if due <= today else due - _WEEK).timestamp()


def report(host: str, paths: Paths, due: float) -> messages.Message:
    """The report that was due at some time. It covers the week before that, and up to now."""
    fields = gathering.gather(paths, due - _WEEK.total_seconds())
    with _printing, contextlib.redirect_stdout(io.StringIO()) as page:
        view.print_report(fields)
    return messages.weekly_report(host, due, page.getvalue(), fields)

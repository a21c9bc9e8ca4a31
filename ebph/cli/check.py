"""`ebph-admin check`: one line and an exit status, as from a Nagios plugin."""

import argparse
from typing import Any, Literal, NamedTuple

from ebph import console
from ebph.cli import times
from ebph.cli.status import by_severity
from ebph.client import Client
from ebph.errors import EbphError, NoAccessError
from ebph.wire import replies

_State = Literal["OK", "WARNING", "CRITICAL", "UNKNOWN"]
_EXIT_STATUS: dict[_State, int] = {"OK": 0, "WARNING": 1, "CRITICAL": 2, "UNKNOWN": 3}
_TIMEOUT_SECONDS = 8
"""Less than the 10 seconds after which NRPE gives up on a plugin."""


class _Result(NamedTuple):
    state: _State
    message: str
    performance_data: str = ""


def add_command(subcommands: Any) -> None:
    """Add `check` to ebph-admin."""
    command = console.add_command(
        subcommands,
        "check",
        "print one line, and exit as a Nagios plugin does",
        "The exit status is 2 for an open high incident or a daemon that is not monitoring, 1 for "
        "an open medium incident or degraded health, 3 if the socket may not be used, and else 0.",
    )
    command.add_argument(
        "-t",
        "--timeout",
        metavar="TIME",
        type=lambda text: times.length(f"{text}s" if text.isdecimal() else text, 3600),
        default=_TIMEOUT_SECONDS,
        help=f"how long to wait for the daemon (default: {_TIMEOUT_SECONDS}s)",
    )
    command.set_defaults(run=_run)


def _of_status(status: replies.Status) -> _Result:
    still_open = status["incidents_open"]
    state: _State = "OK"
    if still_open["high"] or not status["monitoring"]:
        state = "CRITICAL"
    elif still_open["medium"] or status["degraded"]:
        state = "WARNING"
    parts = [
        "monitoring" if status["monitoring"] else "monitoring is off",
        f"open incidents: {by_severity(still_open)}",
        *status["problems"],
    ]
    figures = {str(severity): count for severity, count in still_open.items()}
    figures |= {"processes": status["processes"], "protected": status["processes_checked"]}
    return _Result(state, "; ".join(parts), " ".join(f"{n}={v}" for n, v in figures.items()))


def _check(client: Client) -> _Result:
    try:
        return _of_status(client.status())
    except NoAccessError as error:
        return _Result("UNKNOWN", str(error))
    except EbphError as error:
        return _Result("CRITICAL", f"not monitoring: {error.message}")


def _run(arguments: argparse.Namespace) -> int:
    state, message, figures = _check(Client(arguments.root, timeout=arguments.timeout))
    line = f"EBPH {state} - {message}".replace("|", r"\x7c")  # a bar begins the figures
    line += f" | {figures}" if figures else ""
    console.show(arguments, {"state": state, "message": message}, line)
    return _EXIT_STATUS[state]

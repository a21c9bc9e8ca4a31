"""Errors that are shown to the user as one message and one hint."""

import sys
from collections.abc import Callable

from ebph.text import printable


class EbphError(Exception):
    """Something failed, for a reason that the user can act on."""

    exit_status = 1

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}. {self.hint}" if self.hint else self.message


class UsageError(EbphError):
    """The command line or the request is wrong."""

    exit_status = 2


class NoDaemonError(EbphError):
    """Nothing answers on the socket."""

    exit_status = 3


class NoAccessError(EbphError):
    """The caller may not use the socket."""


class UnfitError(EbphError):
    """The daemon cannot run on this host or with these settings, and retrying will not help."""


def reason(error: OSError) -> str:
    """The system's message for an error, without the errno and file name that Python adds."""
    return error.strerror or str(error)


def run_command(name: str, command: Callable[[], int | None]) -> int:
    """Run a command's body, turning its errors into a message and an exit status."""
    try:
        status = command() or 0
        sys.stdout.flush()
    except EbphError as error:
        print(f"{name}: {printable(str(error))}", file=sys.stderr)
        return error.exit_status
    except BrokenPipeError:
        sys.stdout = None  # or Python would try to flush it again at exit
        return 0
    except KeyboardInterrupt:
        return 130
    return status

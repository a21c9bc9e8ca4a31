"""The process that asked for a change, and the event that logs the change."""

from typing import NamedTuple

from ebph.daemon.outputs import now
from ebph.host import procfs
from ebph.wire.events import CommandEvent


class Caller(NamedTuple):
    """The process that sent a request or a signal."""

    pid: int
    uid: int
    login_uid: int | None

    @classmethod
    def of(cls, pid: int, uid: int) -> "Caller":
        """A caller with its login UID, which can be read only while the process is alive."""
        return cls(pid, uid, procfs.login_uid(pid))

    def did(self, command: str, message: str) -> CommandEvent:
        """The event that logs a command from this caller."""
        return CommandEvent(
            type="command",
            time=now(),
            command=command,
            message=message,
            caller_pid=self.pid,
            login_uid=self.login_uid,
        )

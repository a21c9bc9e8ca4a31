"""Safeguards that resume held processes if the daemon fails."""

import contextlib
import fcntl
import os
import signal
import subprocess

from ebph.daemon.guardian import AVOID_PREEMPTION
from ebph.daemon.workers import Worker
from ebph.errors import EbphError
from ebph.kernel.assets import python_command
from ebph.kernel.enforcement import Enforcement


class Guardian:
    """Starts and stops the guardian, the process that ebph/daemon/guardian.py runs."""

    def __init__(self, enforcement: Enforcement) -> None:
        self._enforcement = enforcement
        self._worker = Worker("guardian")
        self._process: subprocess.Popen[bytes] | None = None
        self._ready = False

    @property
    def alive(self) -> bool:
        """Whether the guardian is running and ready."""
        return self._ready and self._process is not None and self._process.poll() is None

    async def start(self) -> None:
        """Start the guardian, and wait until it is ready."""
        await self.stop()
        holds = self._enforcement.holds
        care = [AVOID_PREEMPTION] if holds.avoid_preemption else []
        process = self._process = subprocess.Popen(
            [*python_command("ebph.daemon.guardian"), str(holds.descriptor), *care],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            pass_fds=[holds.descriptor],
            start_new_session=True,
        )
        self._enforcement.set_guardian(process.pid)
        self._ready = bool(process.stdout and await self._worker.run(process.stdout.read, 1))
        if not self._ready:
            message = "the guardian of held processes did not start, so nothing is enforced"
            raise EbphError(message, "Run `ebph-admin doctor`.")

    async def stop(self) -> None:
        """Stop the guardian, which resumes every held process before it exits."""
        process, self._process, self._ready = self._process, None, False
        if process:
            await self._worker.run(process.communicate)
            self._enforcement.set_guardian(0)


class Tripwire:
    """Makes the kernel send SIGCONT to a process if the daemon dies, even if the guardian dies too.

    When one end of a pipe closes, the owner of the other end is sent a signal of our choice. The
    kernel refers to the owner as a process and not by PID, so a reused PID is safe.
    """

    def __init__(self, pid: int) -> None:
        self._ends = os.pipe()
        with contextlib.suppress(ProcessLookupError):
            for end in self._ends:
                fcntl.fcntl(end, fcntl.F_SETSIG, signal.SIGCONT)
                fcntl.fcntl(end, fcntl.F_SETFL, os.O_ASYNC)
                fcntl.fcntl(end, fcntl.F_SETOWN, pid)

    def remove(self) -> None:
        """Remove the tripwire without sending SIGCONT."""
        for end in self._ends:
            fcntl.fcntl(end, fcntl.F_SETOWN, 0)
        for end in self._ends:
            os.close(end)

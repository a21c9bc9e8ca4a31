"""The recording that an operator asks for, streamed over the socket."""

import asyncio
import contextlib
import time

from ebph.daemon.api.targets import whole_number
from ebph.daemon.app import Daemon
from ebph.daemon.recordings.router import Sink
from ebph.errors import EbphError, UsageError
from ebph.host import procfs
from ebph.host.cgroups import find_cgroup
from ebph.recording import format
from ebph.wire.protocol import Json

DEFAULT_BYTES = 1 << 30
_MAX_UNSENT_BYTES = 16 << 20
_LOOK_SECONDS = 0.25
_PASSES = 4


def _scope(request: Json) -> tuple[str, int | str]:
    given = [name for name in ("under", "cgroup", "all") if request.get(name) not in (None, False)]
    if len(given) != 1:
        raise UsageError("a scope is needed, and only one", "Give under, cgroup or all.")
    if given == ["cgroup"]:
        return "cgroup", find_cgroup(str(request["cgroup"]).replace("\0", ""))
    pid = whole_number(request, "under") if given == ["under"] else 0
    if given == ["under"] and not procfs.is_process(pid):
        raise UsageError(f"--under {pid} names no running process", "Give the PID of one.")
    return given[0], pid


class Demand:
    """Begins as it is made. It has only threads that are in the daemon's scope."""

    def __init__(self, daemon: Daemon, request: Json, client: int) -> None:
        self._daemon = daemon
        self._monitor = monitor = daemon.monitor
        self._scope, target = _scope(request)
        request = {"max_bytes": DEFAULT_BYTES, "milliseconds": 10**15} | request
        self._max_bytes = whole_number(request, "max_bytes")
        self._deadline = time.monotonic() + whole_number(request, "milliseconds") / 1000
        if not monitor.monitoring:
            raise EbphError("monitoring is off", "Run `ebph-admin on` first.")
        if monitor.recorder.session_client is not None:
            message = f"PID {monitor.recorder.session_client} is already recording"
            raise EbphError(message, "There can be one such recording at a time.")
        every_call = bool(request.get("every_call"))
        self.about = {"scope": self._scope, "target": target or None, "every_call": every_call}
        self._tag = monitor.recorder.begin_session(
            self._scope, target, client, every_call=every_call
        )
        self._full = False
        if isinstance(target, int) and target:
            self._mark_descendants(target)
        for ref in {thread.ref for thread in monitor.threads()}:
            monitor.commands.send("restamp", ref)

    async def stream(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Send the file's bytes, until a limit or until the client ends its side."""

        def write(content: bytes) -> bool:
            self._full |= sink.size + len(content) + 1024 > self._max_bytes
            unsent = writer.transport.get_write_buffer_size()
            if taken := not (self._full or unsent > _MAX_UNSENT_BYTES or writer.is_closing()):
                writer.write(content)
            return taken

        sink, pump, ending = Sink(write), self._daemon.pump, None
        writer.write(format.header(self._monitor.wall_offset, **self.about))
        pump.add(self._tag, sink)
        try:
            while not (ending := self._ending()):
                with contextlib.suppress(TimeoutError):
                    if not await asyncio.wait_for(reader.read(1 << 16), _LOOK_SECONDS):
                        break
        finally:
            chunks, lost = self._monitor.recorder.end_session()
            pump.deliver(chunks)
            del pump.sinks[self._tag]
        writer.write(sink.ending(ending or "stopped", lost))

    def _ending(self) -> str | None:
        if self._full or time.monotonic() >= self._deadline:
            return "size limit" if self._full else "time limit"
        if not self._monitor.monitoring:
            return "stopped"
        if self._scope != "under" or self._monitor.recorder.session_pid:
            return None
        running = any(thread.session == self._tag for thread in self._monitor.threads())
        return None if running else "processes ended"

    def _mark_descendants(self, root: int) -> None:
        """Some fork meanwhile, so look again."""
        for _ in range(_PASSES):
            threads, pids = self._monitor.threads(), procfs.descendants({root})
            unmarked = [t.tid for t in threads if t.pid in pids and t.session != self._tag]
            if not unmarked:
                break
            for tid in unmarked:
                self._monitor.recorder.add_to_session(tid)

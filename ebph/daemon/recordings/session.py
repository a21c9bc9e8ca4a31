"""The record session: a recording that an operator asks for, streamed over the socket."""

import asyncio
import contextlib
import time

from ebph.daemon.recordings.router import ChunkRouter, Sink
from ebph.errors import EbphError
from ebph.host import procfs
from ebph.kernel.monitor import Monitor
from ebph.recording import format
from ebph.wire import replies

_MAX_UNSENT_BYTES = 16 << 20
"""If the client falls further behind, the recording gets a gap: `records_lost`."""
_ENDING_BYTES = 1024
_POLL_SECONDS = 0.25
_PASSES = 4


class RecordSession:
    """Creating this starts recording the watched threads in the scope of `about`."""

    def __init__(
        self, monitor: Monitor, router: ChunkRouter, about: replies.RecordSession, client: int
    ) -> None:
        recorder, target = monitor.recorder, about["target"] or 0
        if not monitor.monitoring:
            raise EbphError("monitoring is off", "Run `ebph-admin on` first.")
        if about["every_call"] and not monitor.sees_every_call:
            hint = "Leave out --every-call, or restart the daemon with other hooks."
            raise EbphError('with `hooks = "accesses"` the daemon does not see every call', hint)
        if recorder.session_client is not None:
            message = f"PID {recorder.session_client} is already recording"
            raise EbphError(message, "There can be one such recording at a time.")
        self._monitor = monitor
        self._router = router
        self._about = about
        self._full = False
        self._tag = recorder.begin_session(
            about["scope"], target, client, every_call=about["every_call"]
        )
        if isinstance(target, int) and target:
            self._add_descendants(target)
        for ref in monitor.in_use("ref"):
            monitor.commands.send("restamp", ref)  # takes its threads off the fast path

    async def stream(
        self,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        max_bytes: int,
        seconds: float,
    ) -> None:
        """Send the recording's bytes, until a limit is reached or the client closes its side."""

        def write(content: bytes) -> bool:
            self._full |= sink.size + len(content) + _ENDING_BYTES > max_bytes
            unsent = writer.transport.get_write_buffer_size()
            if taken := not (self._full or unsent > _MAX_UNSENT_BYTES or writer.is_closing()):
                writer.write(content)
            return taken

        sink, ending, deadline = Sink(write, is_stream=True), None, time.monotonic() + seconds
        writer.write(format.header(self._monitor.wall_offset, **self._about))
        self._router.add(self._tag, sink)
        try:
            while not (ending := self._ending(deadline)):
                with contextlib.suppress(TimeoutError):
                    if not await asyncio.wait_for(reader.read(1 << 16), _POLL_SECONDS):
                        break
        finally:
            chunks, lost = self._monitor.recorder.end_session()
            self._router.deliver(chunks)
            self._router.remove(self._tag)
        writer.write(sink.ending(ending or "stopped", lost))

    def _ending(self, deadline: float) -> str | None:
        if self._full or time.monotonic() >= deadline:
            return "size limit" if self._full else "time limit"
        if not self._monitor.monitoring:
            return "stopped"
        if self._about["scope"] != "under" or self._monitor.recorder.session_pid:
            return None
        running = self._tag in self._monitor.in_use("session")
        return None if running else "processes ended"

    def _add_descendants(self, root: int) -> None:
        """Record the running descendants of a process. Several passes catch those that fork."""
        for _ in range(_PASSES):
            threads, pids = self._monitor.threads(), procfs.descendants({root})
            left_out = [t.tid for t in threads if t.pid in pids and t.session != self._tag]
            if not left_out:
                break
            for tid in left_out:
                self._monitor.recorder.add_to_session(tid)

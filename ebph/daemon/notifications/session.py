"""The connection to ebph-notify, and what `status` says of notifications."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterable

import ujson

from ebph.daemon.notifications.outbox import Outbox
from ebph.daemon.outputs import Outputs
from ebph.daemon.pacing import paced
from ebph.daemon.storage import Scope, Storage
from ebph.decoding import decode
from ebph.errors import EbphError
from ebph.text import counted
from ebph.wire import protocol, replies
from ebph.wire.notifications import Following, News, Receipt, Receivers

ABSENCE_SECONDS = 60
"""How long ebph-notify may be silent, as in a restart or a boot, before health is degraded."""
_ABSENT = (
    "ebph-notify is not running or hangs, so nobody is told of incidents: "
    "start it, or end notifications with `ebph-notify forget`"
)


class NotifierSession:
    """Gives the outbox to the one ebph-notify that may be connected, and takes its receipts."""

    def __init__(
        self,
        outbox: Outbox,
        rows: Callable[[], Iterable[replies.Incident]],
        storage: Storage,
        outputs: Outputs,
    ) -> None:
        self._outbox = outbox
        self._rows = rows
        self._storage = storage
        self._outputs = outputs
        self._problem = outputs.health.problem
        self._is_connected, self._heard_at = False, time.monotonic()

    def summary(self) -> replies.Notifications:
        """The state of notifications, for `status`."""
        return {
            "running": self._is_connected,
            "receivers": len(self._outbox.receivers),
            "undelivered": len(self._outbox.entries),
        }

    async def check_presence(self) -> None:
        """Report a problem if there are receivers, and ebph-notify has been silent for long."""
        if time.monotonic() - self._heard_at > ABSENCE_SECONDS:
            self._problem["notifications"] = _ABSENT if self._outbox.receivers else None

    async def forget(self) -> replies.Change:
        """Remove every receiver, with what waits for it."""
        self._refuse_if_running()
        receivers = counted(len(self._outbox.receivers), "receiver")
        dropped = await self._outbox.set_receivers({}, ())
        self._problem["notifications"] = None
        return {"message": f"Forgot {receivers} and {counted(dropped, 'undelivered notification')}"}

    async def serve(
        self,
        receivers: Receivers,
        reply: Callable[[Following], None],
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
    ) -> None:
        """Exchange news and receipts until ebph-notify hangs up."""
        self._refuse_if_running()
        self._is_connected, self._heard_at = True, time.monotonic()
        try:
            if dropped := await self._outbox.set_receivers(receivers, self._rows()):
                what = counted(dropped, "undelivered notification")
                self._outputs.say("warning", f"A receiver was removed, with {what}.")
            self._outbox.dropped = []
            reply({"progress": self._outbox.progress})
            async with asyncio.TaskGroup() as tasks:
                others = tasks.create_task(self._send(writer)), tasks.create_task(self._save())
                await self._receive(reader)
                for task in others:
                    task.cancel()
        finally:
            self._is_connected, self._outbox.dropped = False, None

    def _refuse_if_running(self) -> None:
        if self._is_connected:
            raise EbphError("an ebph-notify is running", "Stop that one first.")

    async def _save(self) -> None:
        with contextlib.suppress(EbphError):  # `status` shows it, and notifications go on
            await self._storage.save(Scope.TICK)

    async def _send(self, writer: asyncio.StreamWriter) -> None:
        outbox, sent = self._outbox, 0
        while True:
            outbox.has_news.clear()
            if outbox.dropped:
                dropped, outbox.dropped = outbox.dropped, []
                writer.write(protocol.encode(News(dropped=dropped, progress=outbox.progress)))
            unsent = [(key, it) for key, it in outbox.entries.items() if it.order > sent]
            async for key, entry in paced(unsent):
                if key in outbox.entries and not writer.is_closing():
                    to = protocol.encode(sorted(entry.to))
                    writer.write(b'{"announcement":%s,"to":%s}\n' % (entry.json[:-1], to[:-1]))
                    with contextlib.suppress(ConnectionError):  # `_receive` then ends too
                        await writer.drain()
                sent = entry.order
            await outbox.has_news.wait()

    async def _receive(self, reader: asyncio.StreamReader) -> None:
        """Take receipts until the connection ends, or has a line that was cut short."""
        with contextlib.suppress(ConnectionError, ValueError):
            async for line in reader:
                self._take(decode(Receipt, ujson.loads(line)))

    def _take(self, receipt: Receipt) -> None:
        self._heard_at = time.monotonic()
        if "problems" in receipt:
            self._problem["notifications"] = "; ".join(receipt["problems"]) or None
            self._outputs.log_problems()
        if "receiver" in receipt:
            delivered, progress = receipt.get("delivered", ()), receipt.get("progress")
            self._outbox.note_delivery(receipt["receiver"], delivered, progress)

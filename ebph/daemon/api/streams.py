"""The commands that keep their connection: for events, for a recording, and for the outbox."""

from dataclasses import dataclass

from ebph.daemon.api.routing import Connection
from ebph.daemon.notifications import NotifierSession
from ebph.daemon.outputs import Outputs
from ebph.daemon.recordings import ChunkRouter, RecordSession
from ebph.daemon.workers import in_thread
from ebph.errors import UsageError
from ebph.host import procfs
from ebph.host.cgroups import find_cgroup
from ebph.kernel.monitor import Monitor
from ebph.wire import replies
from ebph.wire.event_types import TYPES
from ebph.wire.events import Event
from ebph.wire.notifications import Following, Receivers
from ebph.wire.requests import Request, argument, whole_number

MAX_SUBSCRIBER_BYTES = 1 << 20
"""If a subscriber falls further behind, its events are dropped: `subscriber_lines_lost`."""
_RECORD_DEFAULTS = {"max_bytes": 1 << 30, "milliseconds": 10**15}


async def _what_to_record(request: Request) -> replies.RecordSession:
    given = [name for name in ("under", "cgroup", "all") if request.get(name) not in (None, False)]
    if len(given) != 1:
        raise UsageError("a scope is needed, and only one", "Give under, cgroup or all.")
    target: int | str | None = None
    if given == ["cgroup"]:
        name = str(request["cgroup"]).replace("\0", "")
        target = await in_thread(name, lambda: find_cgroup(name))
    elif given == ["under"]:
        target = whole_number(request, "under")
        procfs.check_under(target)
    return {"scope": given[0], "target": target, "every_call": bool(request.get("every_call"))}


@dataclass(frozen=True)
class StreamCommands:
    """Handles `subscribe`, `record` and `outbox`."""

    _monitor: Monitor
    _router: ChunkRouter
    _notifier: NotifierSession
    _outputs: Outputs

    async def subscribe(self, request: Request, client: Connection[replies.Subscription]) -> None:
        """Send events until the client disconnects.

        Events it is too slow for are counted as lost.
        """
        types, writer = request.get("types") or list(TYPES), client.writer
        if not isinstance(types, list) or not all(str(each) in TYPES for each in types):
            raise UsageError("types is not a list of event types", f"They are {', '.join(TYPES)}.")
        wanted = set(types)

        def send(event: Event, line: bytes) -> None:
            if event["type"] not in wanted or writer.is_closing():
                return
            if writer.transport.get_write_buffer_size() > MAX_SUBSCRIBER_BYTES:
                self._outputs.health.counts["subscriber_lines_lost"] += 1
            else:
                writer.write(line)

        self._outputs.subscribers.add(send)
        try:
            client.reply({"types": types})
            while await client.reader.read(1 << 16):
                pass
        finally:
            self._outputs.subscribers.remove(send)

    async def record(self, request: Request, client: Connection[replies.RecordSession]) -> None:
        """Send a recording's bytes, until a limit is reached or the client closes its side."""
        about = await _what_to_record(request)
        limits = {**_RECORD_DEFAULTS, **request}
        max_bytes = whole_number(limits, "max_bytes")
        seconds = whole_number(limits, "milliseconds") / 1000
        session = RecordSession(self._monitor, self._router, about, client.caller.pid)
        message = f"Began to record: {about['scope']} {about['target'] or ''}".rstrip()
        self._outputs.emit(client.caller.did("record", message))
        client.reply(about)
        await session.stream(client.reader, client.writer, max_bytes, seconds)

    async def outbox(self, request: Request, client: Connection[Following]) -> None:
        """Give ebph-notify what its receivers have yet to get, until it disconnects."""
        receivers = argument(request, "receivers", Receivers)
        await self._notifier.serve(receivers, client.reply, client.reader, client.writer)

"""Carrying chunks from the ring to their recordings, while there are any."""

import asyncio
from collections import defaultdict
from collections.abc import Callable

from ebph.kernel.monitor import Monitor, boot_time
from ebph.recording import format

_PERIOD_SECONDS = 0.016


class Sink:
    """One recording, as bytes for `write`, which says whether it took them."""

    def __init__(self, write: Callable[[bytes], bool]) -> None:
        self._write = write
        self._unmarked = 0
        self.size = 0
        self.records = 0
        self.lost = 0
        self.refused = 0

    def take(self, chunks: list[bytes]) -> None:
        """Pass some chunks on, or count them as lost."""
        heads = [format.Chunk(*format.CHUNK.unpack_from(chunk)) for chunk in chunks]
        records, lost = sum(head.records for head in heads), sum(head.lost for head in heads)
        content = format.gap(heads[0].time, self._unmarked) if self._unmarked else b""
        content += b"".join(map(format.framed, chunks))
        self.lost += lost
        if self._write(content):
            self.size += len(content)
            self.records += records
            self._unmarked = 0
        else:
            self.lost += records
            self.refused += records
            self._unmarked += records + lost

    def ending(self, why: str, lost: int) -> bytes:
        """The end of the file, given how many more records the kernel side lost."""
        now, unmarked = boot_time() // 1000, self._unmarked + lost
        gap = format.gap(now, unmarked) if unmarked else b""
        return gap + format.end(now, why, self.records, self.lost + lost)


class Pump:
    """Looks every 16 ms, which also empties the caches of idle CPUs."""

    def __init__(self, monitor: Monitor) -> None:
        self._recorder = monitor.recorder
        self._timer: asyncio.TimerHandle | None = None
        self.sinks: dict[int, Sink] = {}
        self.find_sinks: Callable[[], None] = lambda: None
        """Called when a chunk has come ahead of the event that tells of its recording."""
        self.dropped = 0

    def add(self, tag: int, sink: Sink) -> None:
        """Send the chunks with a tag to a sink."""
        self.sinks[tag] = sink
        self._schedule()

    def run(self, *, thoroughly: bool = False) -> None:
        """Deliver what there is."""
        self.deliver(self._recorder.collect(thoroughly=thoroughly))

    def deliver(self, chunks: list[bytes]) -> None:
        """Give each chunk to its sink."""
        by_tag: dict[bytes, list[bytes]] = defaultdict(list)
        for chunk in chunks:
            by_tag[chunk[8:12]].append(chunk)
        for raw, own in by_tag.items():
            tag = int.from_bytes(raw, "little")
            if tag not in self.sinks:
                self.find_sinks()
            sink = self.sinks.get(tag) or Sink(lambda _content: False)
            before = sink.refused
            sink.take(own)
            self.dropped += sink.refused - before

    def _schedule(self) -> None:
        if self.sinks and not self._timer:
            self._timer = asyncio.get_running_loop().call_later(_PERIOD_SECONDS, self._on_time)

    def _on_time(self) -> None:
        self._timer = None
        self._schedule()
        self.run()

"""Routing chunks from the kernel's ring buffer to their recordings."""

import asyncio
from collections import defaultdict
from collections.abc import Callable

from ebph.daemon.outputs import Health
from ebph.kernel.monitor import boot_time
from ebph.kernel.recorder import KernelRecorder
from ebph.recording import format

_PERIOD_SECONDS = 0.016


class Sink:
    """Turns one recording's chunks into bytes for `write`, which returns False to refuse them."""

    def __init__(self, write: Callable[[bytes], bool], *, is_stream: bool = False) -> None:
        self._write = write
        self.is_stream = is_stream
        """Whether a client is waiting for the bytes. Evidence is written only at a tick."""
        self._records = 0
        self._lost = 0
        self._unmarked = 0
        """Lost records for which no gap has been written yet."""
        self.size = 0

    def take(self, chunks: list[bytes]) -> int:
        """Write some chunks, and return how many records were refused."""
        heads = [format.chunk_at(chunk) for chunk in chunks]
        records, lost = sum(head.records for head in heads), sum(head.lost for head in heads)
        content = format.gap(heads[0].time, self._unmarked) if self._unmarked else b""
        content += b"".join(map(format.framed, chunks))
        self._lost += lost
        if not self._write(content):
            self._lost += records
            self._unmarked += records + lost
            return records
        self.size += len(content)
        self._records += records
        self._unmarked = 0
        return 0

    def ending(self, why: str, lost: int) -> bytes:
        """The last bytes of the file. `lost` is how many more records the kernel side lost."""
        now, unmarked = boot_time() // 1000, self._unmarked + lost
        gap = format.gap(now, unmarked) if unmarked else b""
        return gap + format.end(now, why, self._records, self._lost + lost)


class ChunkRouter:
    """Routes each chunk to the sink with its tag.

    Polls every 16 ms while any sink is a stream. A chunk can be read before the event that
    announces its recording. So a chunk with no sink waits until the kernel's events have next been
    read, or for as long as its tag is held.
    """

    def __init__(self, recorder: KernelRecorder, health: Health) -> None:
        self._recorder = recorder
        self._health = health
        self._timer: asyncio.TimerHandle | None = None
        self._sinks: dict[int, Sink] = {}
        self._waiting: dict[int, list[bytes]] = defaultdict(list)
        self.held: set[int] = set()
        """The tags whose chunks wait until they are given a sink, or are discarded."""

    def add(self, tag: int, sink: Sink) -> None:
        """Send the chunks with a tag to a sink."""
        self._sinks[tag] = sink
        self.held.discard(tag)
        self.deliver([])
        self._schedule()

    def remove(self, tag: int) -> Sink:
        """Send no more chunks to the sink that has a tag, and return it."""
        return self._sinks.pop(tag)

    def discard(self, tag: int) -> None:
        """Drop the chunks of a held tag. They are not wanted, so they do not count as lost."""
        self.held.remove(tag)
        self._waiting.pop(tag, None)

    def collect(self, *, thoroughly: bool = False) -> None:
        """Deliver the chunks in the ring and the per-CPU caches.

        `thoroughly` includes busy CPUs.
        """
        self.deliver(self._recorder.collect(thoroughly=thoroughly))

    def deliver(self, chunks: list[bytes]) -> None:
        """Give each chunk to its sink, or keep it waiting for one."""
        for chunk in chunks:
            self._waiting[format.chunk_at(chunk).tag].append(chunk)
        for tag in self._waiting.keys() & self._sinks.keys():
            self._health.counts["records_lost"] += self._sinks[tag].take(self._waiting.pop(tag))

    def events_were_read(self) -> None:
        """Count as lost the chunks with no sink and no hold, since their event will never come."""
        for tag in self._waiting.keys() - self.held:
            self._health.counts["records_lost"] += sum(
                format.chunk_at(chunk).records for chunk in self._waiting.pop(tag)
            )

    def _schedule(self) -> None:
        if not self._timer and any(sink.is_stream for sink in self._sinks.values()):
            self._timer = asyncio.get_running_loop().call_later(_PERIOD_SECONDS, self._on_time)

    def _on_time(self) -> None:
        self._timer = None
        self._schedule()
        self.collect()

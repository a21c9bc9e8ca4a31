"""The kernel side of recording: its ring, its caches, and what it is told to record."""

from typing import NamedTuple, cast

from ebph.kernel.assets import keep_order
from ebph.kernel.commands import Commands
from ebph.kernel.control import Control, Recording
from ebph.kernel.layout import ENUMS, STRUCTS, column
from ebph.kernel.loader.buffers import Ring
from ebph.kernel.loader.maps import u32, u64
from ebph.kernel.loader.module import Module
from ebph.recording.signatures import SIGNATURES

_SESSION_BIT = 1 << 31
_FOREVER = (1 << 63) - 1
_TRIES, _THOROUGH_TRIES = 2, 1000


class Progress(NamedTuple):
    """The state of a recording in the kernel."""

    until: int
    lost: int
    ending: str


def _progress(value: bytes) -> Progress:
    recording = cast(Recording, STRUCTS["recording"].from_buffer_copy(value))
    return Progress(recording.until, recording.lost, ENUMS["ending"][recording.ending])


class KernelRecorder:
    """Begins and ends recordings, and collects their chunks without looking inside them."""

    def __init__(self, module: Module, control: Control, commands: Commands) -> None:
        self._control = control
        self._commands = commands
        self._session = control.session
        self._sessions_begun = 0
        self._session_cgroup = module.map("session_cgroup")
        self._evidence = module.map("recordings")
        self._caches = module.memory("caches")
        self._ring = Ring(module, "record_ring")
        self.descriptor = self._ring.fd
        module.map("signatures").put_many(
            [u32(code) for code in SIGNATURES], [u64(each.packed) for each in SIGNATURES.values()]
        )

    def collect(self, *, thoroughly: bool = False) -> list[bytes]:
        """Take the recorded chunks. A cache that is in use is skipped, unless `thoroughly`.

        A length that is read here is only a hint: the kernel side empties a cache, under its lock.
        """
        for index, length in enumerate(column(self._caches, "cache", "chunk.length")):
            if length:
                for _ in range(_THOROUGH_TRIES if thoroughly else _TRIES):
                    if self._commands.send("flush_cache", index).result == "done":
                        break
        return self._ring.read()

    def evidence(self) -> dict[int, Progress]:
        """Every recording of evidence, by tag."""
        return {tag: _progress(value) for tag, value in self._evidence.by_number().items()}

    def is_open(self, tag: int) -> bool:
        """Whether an evidence recording is still open."""
        return self._evidence.get(u32(tag)) is not None

    def renew_evidence(self, tag: int, now: int) -> None:
        """Restart the time and size limits of a recording of evidence that has not ended."""
        if value := self._evidence.get(u32(tag)):
            recording = STRUCTS["recording"].from_buffer_copy(value)
            if not recording.ending:
                recording.until = now + self._control.record.evidence_time
                recording.room = self._control.record.evidence_size
                self._evidence.put(u32(tag), bytes(recording))

    def end_evidence(self, tag: int) -> None:
        """End a recording of evidence. Its threads notice at their next call."""
        if self.is_open(tag):
            self._evidence.remove(u32(tag))
            self._control.record.evidence_ended += 1

    def begin_session(self, scope: str, target: int | str, client: int, *, every_call: bool) -> int:
        """Begin the record session, and return its tag. The target is a PID or a cgroup."""
        session = self._session
        if isinstance(target, str):
            self._session_cgroup.put_cgroup(target)
        session.scope = ENUMS["session_scope"].index(scope)
        session.pid = 0 if isinstance(target, str) else target
        session.client, session.every_call = client, every_call
        session.recording = cast(Recording, STRUCTS["recording"](until=_FOREVER, room=1))
        self._sessions_begun += 1
        keep_order()
        session.tag = _SESSION_BIT | self._sessions_begun  # last, since it starts the recording
        return session.tag

    @property
    def session_client(self) -> int | None:
        """The PID that asked for the record session, or None if there is no session."""
        return self._session.client if self._session.tag else None

    def add_to_session(self, tid: int) -> None:
        """Record a thread, and its descendants from now on, in the session."""
        self._commands.send("add_to_session", tid)

    @property
    def evidence_begun(self) -> int:
        """How many recordings of evidence the kernel side has begun."""
        return self._control.record.evidence_begun

    @property
    def session_pid(self) -> int:
        """The PID that the operator named for the session, or 0 once that process has exited."""
        return self._session.pid

    def end_session(self) -> tuple[list[bytes], int]:
        """End the record session. Returns the last chunks, and the records lost after them."""
        self._session.recording.ending = ENUMS["ending"].index("time")
        chunks = self.collect(thoroughly=True)
        self._session.tag = self._session.pid = 0
        self._session_cgroup.remove(u32(0))
        return chunks, self._session.recording.lost

"""The fields that several types of event take from a kernel event."""

from ebph.kernel.events import (
    AccessEvent,
    DelayEvent,
    ExecRefusalEvent,
    FlaggedCallEvent,
    LimitEvent,
    NewSequenceEvent,
)
from ebph.model.calls import name_of
from ebph.model.pairs import add_distances, named
from ebph.wire.events import CallFields, ThreadFields

_CallEvent = FlaggedCallEvent | NewSequenceEvent


def thread_fields(
    event: _CallEvent | AccessEvent | LimitEvent | DelayEvent | ExecRefusalEvent,
) -> ThreadFields:
    """The thread that caused a kernel event."""
    return ThreadFields(pid=event.pid, tid=event.tid, ppid=event.ppid, uid=event.uid, lfc=event.lfc)


def call_fields(event: _CallEvent) -> CallFields:
    """The call that a kernel event is about, with its window and its new pairs."""
    pairs = add_distances({}, event.window, event.call, event.missing)
    sequence = [name_of(call) for call in (*reversed(event.window), event.call)]
    return CallFields(sequence=sequence, pairs=named(pairs))

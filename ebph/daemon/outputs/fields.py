"""The fields that several types of event take from a kernel event."""

from ebph.kernel.events import KernelEvent
from ebph.model.calls import name_of
from ebph.model.pairs import add_distances, named
from ebph.wire.events import CallFields, ThreadFields


def thread_fields(event: KernelEvent) -> ThreadFields:
    """The thread that caused a kernel event."""
    return ThreadFields(pid=event.pid, tid=event.tid, ppid=event.ppid, uid=event.uid, lfc=event.lfc)


def call_fields(event: KernelEvent) -> CallFields:
    """The call that a kernel event is about, with its window and its new pairs."""
    pairs = add_distances({}, event.window, event.sequence[-1], event.missing)
    return CallFields(sequence=[name_of(call) for call in event.sequence], pairs=named(pairs))

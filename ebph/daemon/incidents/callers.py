"""Who is behind an event: a process's user, command line, ancestry and cgroup."""

import shlex

from ebph.daemon.containers import Container, cgroup_fields
from ebph.host.commands import executable
from ebph.host.users import own_root, user_name
from ebph.kernel.events import Context, KernelEvent
from ebph.text import valid_unicode
from ebph.wire.replies import ProcessFields

LOST_CONTEXT = Context("", [], [], arguments_cut=True, ancestors_cut=True)
_MAX_CALLERS = 1024


def process_fields(
    event: KernelEvent, context: Context, container: Container | None, user: str | None = None
) -> ProcessFields:
    """The process of an event whose `path` is its cgroup. A user is named only on the host."""
    cgroup = cgroup_fields(event.path, container)
    if not user and context.root == own_root() and not cgroup["container"]:
        user = user_name(event.uid)
    line = context.arguments[0] if context.is_title else shlex.join(context.arguments)
    return {
        "ppid": event.ppid,
        "uid": event.uid,
        "user": user or str(event.uid),
        "cmdline": valid_unicode(line),
        "ancestry": [{"pid": pid, "comm": valid_unicode(it)} for pid, it in context.ancestors],
        **cgroup,
    }


def program_of(pid: int) -> str:
    """The executable of a process that has no profile; empty if it has ended."""
    return valid_unicode(executable(pid)[1].path)


class Callers:
    """What the kernel side last said of the processes that had a finding lately."""

    def __init__(self) -> None:
        self._by_pid: dict[int, KernelEvent] = {}

    def add(self, caller: KernelEvent) -> None:
        """Take in a `caller` or a `context` event."""
        self._by_pid.pop(caller.pid, None)
        self._by_pid[caller.pid] = caller
        if len(self._by_pid) > _MAX_CALLERS:
            del self._by_pid[next(iter(self._by_pid))]

    def context_of(self, pid: int) -> Context | None:
        """The last context of a process, if that is known."""
        return self._by_pid[pid].context if pid in self._by_pid else None

    def complete(self, event: KernelEvent) -> KernelEvent:
        """An access with its process's cgroup as its `path` and its context, if those are known."""
        caller = None if event.context else self._by_pid.get(event.pid)
        return event._replace(path=caller.path, context=caller.context) if caller else event

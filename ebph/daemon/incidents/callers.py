"""The process behind an event: its user, command line, ancestry and cgroup."""

import shlex
from typing import TypeVar

from ebph.daemon.containers import Container, cgroup_fields
from ebph.host.commands import executable
from ebph.host.users import own_root, user_name
from ebph.kernel.events import CallerEvent, Context, ContextEvent, ThreadEvent
from ebph.text import valid_unicode
from ebph.wire.replies import ProcessFields

LOST_CONTEXT = Context("", [], [], arguments_cut=True, ancestors_cut=True)
_MAX_CALLERS = 1024
"""Past this, the oldest description is dropped. A finding with none gets LOST_CONTEXT."""
_Described = TypeVar("_Described", CallerEvent, ContextEvent)


def process_fields(
    event: ThreadEvent,
    cgroup: str,
    context: Context,
    container: Container | None,
    user: str | None = None,
) -> ProcessFields:
    """The fields that describe an event's process. Only the host's UIDs are resolved to names."""
    where = cgroup_fields(cgroup, container)
    if not user and context.root == own_root() and not where["container"]:
        user = user_name(event.uid)
    line = context.arguments[0] if context.is_title else shlex.join(context.arguments)
    return {
        "ppid": event.ppid,
        "uid": event.uid,
        "user": user or str(event.uid),
        "cmdline": valid_unicode(line),
        "ancestry": [{"pid": pid, "comm": valid_unicode(it)} for pid, it in context.ancestors],
        **where,
    }


def program_of(pid: int) -> str:
    """The executable of a process that has no profile; empty if it has ended."""
    return valid_unicode(executable(pid)[1].path)


def remember(by_pid: dict[int, _Described], event: _Described) -> None:
    """Keep a `caller` or a `context` event as the latest description of its process."""
    by_pid.pop(event.pid, None)
    by_pid[event.pid] = event
    if len(by_pid) > _MAX_CALLERS:
        del by_pid[next(iter(by_pid))]

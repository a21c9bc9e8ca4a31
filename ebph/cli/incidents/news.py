"""Marking the programs, files and addresses in an incident's evidence that are new."""

import shlex
from collections.abc import Callable
from typing import NamedTuple

from ebph.cli.recordings import ListName
from ebph.model.baselines.access import Kind
from ebph.wire import replies

MARK = "NEW"
_KINDS: dict[ListName, tuple[Kind, ...]] = {
    "programs": ("run",),
    "changed": ("write",),
    "addresses": ("connect",),
    "listening": ("listen",),
    "opened": ("read", "load"),
}


class Item(NamedTuple):
    """A program, file or address in the summary of some evidence."""

    text: str
    is_new: bool


def marked(text: str, *, is_new: bool) -> str:
    """Prefix a text with the mark. It has its own column, so that no file name can fake it."""
    return f"{MARK if is_new else '':<{len(MARK)}} {text}"


def _as_recorded(access: replies.NamedAccess) -> str:
    """An access's object, as the summary of a recording spells it."""
    text = access["object"]
    if access["kind"] not in ("connect", "listen"):
        return text
    return f"unix:{text}" if text.startswith(("/", "@")) else text.partition(" ")[2]


def _new_execs(evidence: replies.Evidence) -> set[str]:
    """The paths of the execs marked as new. These may be links, unlike the paths of accesses."""
    calls = (it for it in evidence["calls"] if it.get("new") and it["call"].startswith("execve"))
    return {it.get("files", {}).get("path") or it["arguments"].get("path") or "" for it in calls}


def _runs_one_of(paths: set[str]) -> Callable[[str], bool]:
    starts = tuple(f"{shlex.quote(path)} " for path in paths)
    return lambda command: f"{command} ".startswith(starts)


def items_of(incident: replies.WholeIncident, name: ListName) -> list[Item]:
    """One list of an incident's evidence. An item is new if it is among the incident's accesses."""
    if not (evidence := incident["evidence"]):
        return []
    new = {_as_recorded(it) for it in incident["accesses"] if it["kind"] in _KINDS[name]}
    is_new = _runs_one_of(new | _new_execs(evidence)) if name == "programs" else new.__contains__
    return [Item(text, is_new(text)) for text in evidence["summary"][name]]


def split_calls(
    incident: replies.WholeIncident,
) -> tuple[list[replies.RecordedCall], list[replies.RecordedCall]]:
    """The recorded calls that led up to an incident, and those from its first finding on."""
    calls = incident["evidence"]["calls"] if incident["evidence"] else []
    is_in = (call.get("new") or call["time"] >= incident["time"] for call in calls)
    first = next((place for place, has_begun in enumerate(is_in) if has_begun), len(calls))
    return calls[:first], calls[first:]

"""A recording as people read it: a list of calls, and a summary of them."""

import os
import shlex
from collections.abc import Iterator
from typing import Any

from ebph.masking import Masker
from ebph.recording.format import RECORD
from ebph.recording.lines import error_of, line_of
from ebph.recording.places import UNKNOWN, whole_path
from ebph.recording.reader import Record, Recording
from ebph.recording.signatures import PATHS
from ebph.wire.replies import RecordedCall, RecordingSummary

MAX_LISTED = 200
"""Each list of a summary stops at this length, and the summary is then marked as cut."""
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# Prefixes of the names of calls that change files.
_CHANGING = (
    *("chmod", "fchmodat", "creat", "link", "mk"),
    *("rename", "rmdir", "symlink", "truncate", "unlink"),
)
_CONTACTING = "connect", "sendto", "sendmsg", "sendmmsg"
_CLONE_THREAD = 0x10000


def files_of(record: Record) -> dict[str, str]:
    """The file that each path argument of a call resolved to, if that differs from the path."""
    files: dict[str, str] = {}
    for name in PATHS if record.name != "chdir" else ():
        if (given := record.arguments.get(name)) is not None:
            file = whole_path(given, record.places.get(name, ""))
            files |= {name: file} if file != given else {}
    return files


def starts_thread(record: Record, pid: int) -> bool:
    """Whether a call of the process `pid` starts a thread, by the rule in bpf/report/context.h."""
    if record.name not in ("clone", "clone3"):
        return False
    if not record.result:
        return record.tid != pid
    asked = bool(record.arguments["flags"] & _CLONE_THREAD)
    return asked and (record.result > 0 or record.name == "clone3")


def _masked(value: Any, masker: Masker, program: str) -> Any:
    """An argument with its secrets masked. Rules for a program go by its path and by argv[0]."""
    if isinstance(value, list) and value and isinstance(value[0], str):
        return masker.arguments([program, *value])[1:]
    return masker.text(value) if isinstance(value, str) else value


def timeline(recording: Recording, masker: Masker | None = None) -> Iterator[RecordedCall]:
    """The calls in their JSON form. A child's return from fork or clone is left out."""
    pids: dict[int, int] = {}
    for record in recording:
        if record.name == "thread":
            pids[record.tid] = record.result
        elif record.name not in ("window", "") and not record.flags & RECORD["NEWBORN"]:
            files, given = files_of(record), record.arguments
            if masker:
                program = files.get("path") or given.get("path") or ""
                files = {name: masker.text(file) for name, file in files.items()}
                given = {name: _masked(value, masker, program) for name, value in given.items()}
            call: RecordedCall = {
                "time": recording.wall_time(record),
                "pid": pids.get(record.tid),
                "tid": record.tid,
                "call": record.name,
                "arguments": given,
                "result": None if "status" in given else record.result,
                "error": error_of(record),
                "text": line_of(record._replace(arguments=given), files, recording.architecture),
            }
            yield {**call, "files": files} if files else call


def _whole_address(address: str | None) -> str | None:
    """An address, marked with UNKNOWN if it is the relative path of a Unix socket."""
    if address and address.startswith("unix:") and address[5:6] not in ("", "/", "@"):
        return address + UNKNOWN
    return address


class Summary:
    """Programs, files and addresses, each once and in order. Failed connections count too.

    Two paths whose folders are unknown may be two files, so each of those is listed.
    """

    def __init__(self) -> None:
        names = "programs", "opened", "changed", "addresses", "listening"
        self._seen: dict[str, list[str]] = {name: [] for name in names}
        self._cut = False

    def add(self, call: RecordedCall) -> None:
        """Note the program, file or address of a recorded call."""
        name = call["call"]
        given: dict[str, Any] = {**call["arguments"], **call.get("files", {})}
        if name in _CONTACTING:
            self._note("addresses", _whole_address(given["address"]))
            if name == "sendmmsg" and given["address"] and given["messages"] > 1:
                self._cut = True  # only the first message's address is recorded
        elif call["error"]:
            return
        elif name.startswith("execve"):
            words = [given["path"] or "?", *(given["argv"] or ())[1:]]
            self._note("programs", shlex.join(words))
        elif name == "bind":
            self._note("listening", _whole_address(given["address"]))
        elif name in ("open", "openat", "openat2"):
            self._note("changed" if given["flags"] & _WRITING else "opened", given["path"])
        elif name.startswith(_CHANGING):
            for field in ("path", "new", "old")[: 3 if name.startswith("rename") else 2]:
                self._note("changed", given.get(field))

    def result(self) -> RecordingSummary:
        """The lists, and whether any of them is incomplete."""
        seen = self._seen
        return {
            "programs": list(seen["programs"]),
            "opened": list(seen["opened"]),
            "changed": list(seen["changed"]),
            "addresses": list(seen["addresses"]),
            "listening": list(seen["listening"]),
            "cut": self._cut,
        }

    def _note(self, kind: str, value: str | None) -> None:
        if value and (value not in self._seen[kind] or value.endswith(UNKNOWN)):
            if len(self._seen[kind]) < MAX_LISTED:
                self._seen[kind].append(value)
            else:
                self._cut = True


def caveats(recording: Recording) -> list[str]:
    """What a recording lacks, as sentences for its reader."""
    notes = [f"{recording.lost:,} records were lost."] if recording.lost else []
    if recording.damaged_bytes:
        notes.append(f"{recording.damaged_bytes:,} damaged bytes were passed over.")
    if not recording.ending:
        notes.append("The recording is cut short, or still going on.")
    elif recording.ending.endswith("limit"):
        notes.append(f"The recording ended at its {recording.ending}.")
    return notes

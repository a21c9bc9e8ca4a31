"""What a recording tells a person: each call, and what they add up to."""

import os
import shlex
from collections.abc import Iterator

from ebph.recording.format import RECORD
from ebph.recording.lines import error_of, line_of
from ebph.recording.reader import Recording
from ebph.wire.replies import RecordedCall, RecordingSummary

MAX_LISTED = 200
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# The beginnings of names.
_CHANGING = (
    *("chmod", "fchmodat", "creat", "link", "mk"),
    *("rename", "rmdir", "symlink", "truncate", "unlink"),
)
_CONTACTING = "connect", "sendto", "sendmsg", "sendmmsg"


def timeline(recording: Recording) -> Iterator[RecordedCall]:
    """The calls as JSON has them. A child's return from the call that made it is left out."""
    pids: dict[int, int] = {}
    for record in recording:
        if record.name == "thread":
            pids[record.tid] = record.result
        elif record.name not in ("window", "") and not record.flags & RECORD["NEWBORN"]:
            yield {
                "time": recording.wall_time(record),
                "pid": pids.get(record.tid),
                "tid": record.tid,
                "call": record.name,
                "arguments": record.arguments,
                "result": None if "status" in record.arguments else record.result,
                "error": error_of(record),
                "text": line_of(record),
            }


class Summary:
    """Programs, files and addresses, each once and in order. A refused contact counts too."""

    def __init__(self) -> None:
        names = "programs", "opened", "changed", "addresses", "listening"
        self._seen: dict[str, dict[str, None]] = {name: {} for name in names}
        self._cut = False

    def add(self, call: RecordedCall) -> None:
        """Note the program, file or address of a recorded call."""
        name, given = call["call"], call["arguments"]
        if name in _CONTACTING:
            self._note("addresses", given["address"])
        elif call["error"]:
            return
        elif name.startswith("execve"):
            words = [given["path"] or "?", *(given["argv"] or ())[1:]]
            self._note("programs", shlex.join(words))
        elif name == "bind":
            self._note("listening", given["address"])
        elif name in ("open", "openat", "openat2"):
            self._note("changed" if given["flags"] & _WRITING else "opened", given["path"])
        elif name.startswith(_CHANGING):
            for field in ("path", "new", "old")[: 3 if name.startswith("rename") else 2]:
                self._note("changed", given.get(field))

    def result(self) -> RecordingSummary:
        """The lists, and whether any was cut at MAX_LISTED."""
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
        if value and value not in self._seen[kind]:
            if len(self._seen[kind]) < MAX_LISTED:
                self._seen[kind][value] = None
            else:
                self._cut = True


def flaws(recording: Recording) -> list[str]:
    """What a recording lacks, as sentences for its reader."""
    notes = [f"{recording.lost:,} records were lost."] if recording.lost else []
    if recording.damaged_bytes:
        notes.append(f"{recording.damaged_bytes:,} damaged bytes were passed over.")
    if not recording.ending:
        notes.append("The recording is cut short, or still going on.")
    elif recording.ending.endswith("limit"):
        notes.append(f"The recording ended at its {recording.ending}.")
    return notes

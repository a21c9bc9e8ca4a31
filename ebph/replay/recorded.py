"""A recording of `ebph-admin record`, as traces."""

import struct
import sys
from collections.abc import Iterator

from ebph.host.architecture import ARCHITECTURE
from ebph.model.calls import UNKNOWN, code_of, name_of
from ebph.model.pairs import Window
from ebph.recording.format import CODE_BITS, RECORD
from ebph.recording.reader import Record, Recording
from ebph.recording.timeline import caveats
from ebph.replay.traces import Batch, Track, Tracks


def is_counted_call(record: Record) -> bool:
    """Whether a record is of a call that a profile would count."""
    is_call = record.name not in ("", "ended", "gap", "thread", "window")
    return is_call and not record.flags & RECORD["UNCOUNTED"]


def _known(code: int) -> int:
    """A code, or UNKNOWN if no call has it."""
    try:
        return code_of(name_of(code))
    except IndexError:
        return UNKNOWN


def window_in(record: Record) -> Window:
    """The window that a `window` record gives its thread."""
    codes = struct.unpack("<8H", struct.pack("<qq", record.result, record.arguments["older"]))
    return tuple(_known(code & CODE_BITS) for code in codes if code & CODE_BITS)


def warn_of_caveats(recording: Recording) -> None:
    """Say on stderr what a recording lacks, and if it is from another architecture."""
    notes = caveats(recording)
    if not recording.about.get("every_call"):
        notes.append(
            "It lacks the calls that only --every-call records, so its pairs are not real."
        )
    if recording.architecture is not ARCHITECTURE:
        there, here = recording.architecture.name, ARCHITECTURE.name
        notes.append(
            f"It was recorded on {there}, so it does not match traces or profiles from {here}."
        )
    for note in notes:
        print(f"ebph-replay: {note}", file=sys.stderr)


def read_recording(recording: Recording, program: str | None) -> Iterator[Batch]:
    """The traces in a recording, one for each thread."""
    warn_of_caveats(recording)
    tracks, threads = Tracks(program), dict[int, Track]()
    since_gap: set[int] = set()
    for record in recording:
        _, tid, name, _, arguments, flags, _ = record
        track = threads.get(tid)
        if name == "gap":  # any thread may have lost calls, so no pair may span it
            for each in since_gap:
                threads[each].set_window(())
            since_gap = set()
        elif name == "thread":
            parent = threads.get(arguments["parent"])
            track = threads[tid] = tracks.begin(tid, parent, max(0, arguments["made"]))
            if not parent:
                tracks.execute(track, arguments["program"] or "")
        elif track and name == "window":
            track.set_window(window_in(record))
        elif track and is_counted_call(record):
            if flags & RECORD["EXECED"]:
                tracks.execute(track, arguments.get("path") or "")
            track.call(code_of(name))
        if tid in threads:
            since_gap.add(tid)
    threads.clear()
    yield tracks.batch()

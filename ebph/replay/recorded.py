"""A recording of `ebph-admin record`, as traces."""

import struct
import sys
from collections.abc import Iterator

from ebph.model.calls import code_of
from ebph.recording.format import CODE_BITS, RECORD
from ebph.recording.reader import Recording
from ebph.recording.timeline import flaws
from ebph.replay.traces import BadTraceError, Batch, Track, Tracks
from ebph.store.folder import DamagedError


def read_recording(content: bytes, program: str | None) -> Iterator[Batch]:
    """Each thread is a trace."""
    try:
        recording = Recording(content)
    except DamagedError as error:
        raise BadTraceError(0, str(error), "Make it again with `ebph-admin record`.") from None
    notes = flaws(recording)
    if not recording.about.get("every_call"):
        notes.append(
            "It lacks the calls that only --every-call records, so its pairs are not real."
        )
    for note in notes:
        print(f"ebph-replay: {note}", file=sys.stderr)
    tracks, threads = Tracks(program), dict[int, Track]()
    for _, tid, name, result, arguments, flags in recording:
        track = threads.get(tid)
        if name == "gap":  # whose calls are missing is not known, so no pair spans it
            for each in threads.values():
                each.set_window(())
        elif name == "thread":
            parent = threads.get(arguments["parent"])
            track = threads[tid] = tracks.begin(tid, parent, max(0, arguments["made"]))
            if not parent:
                tracks.execute(track, arguments["program"] or "")
        elif track and name == "window":
            window = struct.unpack("<8H", struct.pack("<qq", result, arguments["older"]))
            track.set_window(code & CODE_BITS for code in window if code)
        elif track and name not in ("", "ended") and not flags & RECORD["UNCOUNTED"]:
            if flags & RECORD["EXECED"]:
                tracks.execute(track, arguments.get("path") or "")
            track.call(code_of(name))
    yield tracks.batch()

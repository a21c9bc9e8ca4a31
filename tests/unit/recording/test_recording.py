"""The reader of recordings, on a stored file and on damaged ones."""

import contextlib
import hashlib
import random

from hypothesis import given
from hypothesis import strategies as st

from ebph.recording import format
from ebph.recording.reader import Recording
from ebph.recording.signatures import SIGNATURES
from ebph.recording.timeline import Summary, caveats, timeline
from ebph.replay import engine
from ebph.replay.recorded import read_recording
from ebph.store.folder import DamagedError
from ebph.wire import protocol
from tests.harness import HOME, sizes

WHOLE = (HOME / "tests/unit/formats/recording-1").read_bytes()
HEADER = WHOLE[: WHOLE.index(format.CHUNK_MARK)]
RECORDS = list(Recording(WHOLE))


def use(content):
    """All that is ever done with a recording."""
    recording, summary = Recording(content), Summary()
    for call in timeline(recording):
        assert call["text"].isprintable()
        assert protocol.encode(call).isascii()
        summary.add(call)
    return summary.result(), caveats(recording)


def test_a_file_of_format_1_opens():
    summary, notes = use(WHOLE)
    assert (summary["programs"][-1], notes) == ("/bin/cat f", [])
    assert summary["changed"] == ["f (folder unknown)"]
    assert "127.0.0.1:9" in summary["addresses"]
    layout = sorted((code, each.packed & 0xFFFFFFFF) for code, each in SIGNATURES.items())
    assert hashlib.sha256(repr(layout).encode()).hexdigest()[:8] == "8ebd153e", "a new format"


@given(st.integers(len(HEADER), len(WHOLE) - 1), st.integers(0, 300))
def test_a_cut_file_reads_up_to_the_cut(cut, more):
    shorter, longer = (set(map(repr, Recording(WHOLE[:at]))) for at in (cut, cut + more))
    assert shorter <= longer <= set(map(repr, RECORDS))
    assert "cut short" in use(WHOLE[:cut])[1][-1]


def test_only_the_record_at_the_cut_is_missing():
    assert len(list(Recording(WHOLE[: WHOLE.rindex(format.END_MARK) - 1]))) == len(RECORDS) - 1


@given(st.integers(len(HEADER), len(WHOLE) - 1), st.integers(1, 255))
def test_damage_is_noticed_and_invents_nothing(at, change):
    damaged = WHOLE[:at] + bytes([WHOLE[at] ^ change]) + WHOLE[at + 1 :]
    assert set(map(repr, Recording(damaged))) <= set(map(repr, RECORDS))
    assert use(damaged)[1]


@given(st.binary(max_size=200), st.integers(0, 2**64 - 1))
def test_a_right_checksum_over_any_bytes_is_harmless(data, time):
    content = HEADER + format.framed(format.CHUNK.pack(time, 0, len(data), 0, 0) + data)
    assert use(content)[1]


@sizes(300, 10_000)
def test_fuzzing(size):
    """Changes within chunks get a new checksum, so that they reach the decoder."""
    rng, learnt = random.Random(size), engine.Learnt()
    chunks = [each[4:] for each in WHOLE.split(format.CHUNK_MARK[:3])[1:-1] for each in [each[1:]]]
    for _ in range(size):
        parts = [HEADER]
        for chunk in map(bytearray, rng.sample(chunks, 2)):
            for _ in range(rng.randint(1, 8)):
                chunk[rng.randrange(len(chunk))] = rng.choice(
                    [0, 1, 0x7F, 0xFF, rng.randrange(256)]
                )
            parts.append(format.framed(bytes(chunk)))
        content = bytearray(b"".join(parts))
        content[rng.randrange(len(content))] ^= rng.choice([0, 0, 0, 1])
        with contextlib.suppress(DamagedError):
            assert use(bytes(content))[1]
            for batch in read_recording(Recording(bytes(content)), None):
                engine.trace_scores(learnt, batch, "combined")

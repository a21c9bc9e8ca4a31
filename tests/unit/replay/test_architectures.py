"""A shell script that ran twice on arm64, under `record --every-call` and under strace."""

import pytest

from ebph.host.architecture import ARCHITECTURE
from ebph.model.calls.architectures import ARM64, X86_64
from ebph.model.pairs import named
from ebph.recording.lines import line_of
from ebph.recording.reader import Record, Recording
from ebph.replay import engine
from ebph.replay.sources import Reader
from ebph.replay.traces import Vocabulary
from tests.harness import BIN, HOME, run

RECORDING = HOME / "tests/unit/formats/recording-1-arm64"
STRACE = HOME / "tests/unit/formats/strace-arm64.xz"


def pairs(path, program):
    learnt = engine.Learnt()
    for _, batch in Reader(Vocabulary(keep_foreign=False), None, program).read(path):
        learnt.train(batch)
    return named(learnt.pairs())


@pytest.mark.parametrize("program", ["cat", "ls"])
def test_both_give_the_same_pairs(program):
    recorded = pairs(RECORDING, program)
    assert recorded == pairs(STRACE, program)
    assert ("faccessat", "mmap") in [pair[:2] for pair in recorded]


def test_flags_are_named_as_on_the_machine_that_recorded_them():
    assert Recording.open(RECORDING).architecture is ARM64
    record = Record(0, 1, "openat", 3, {"dirfd": 4, "path": "d", "flags": 0x4000, "mode": 0})
    assert [line_of(record, {}, each) for each in (ARM64, X86_64)] == [
        'openat(4, "d", O_RDONLY|O_DIRECTORY) = 3',
        'openat(4, "d", O_RDONLY|O_DIRECT) = 3',
    ]


@pytest.mark.parametrize("made_on", [ARM64, X86_64], ids=lambda each: each.name)
def test_a_recording_from_another_architecture_is_used_with_a_warning(made_on, tmp_path):
    recording = RECORDING if made_on is ARM64 else RECORDING.with_name("recording-1")
    profile = tmp_path / "profile"
    for command in ("train", "-o"), ("check", "-p"):
        warnings = run(BIN / "ebph-replay", *command, profile, recording).stderr
        assert (f"recorded on {made_on.name}" in warnings) == (made_on is not ARCHITECTURE)

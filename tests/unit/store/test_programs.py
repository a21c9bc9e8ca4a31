"""The programs that the host has run, and their file."""

import base64

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ebph.model.workloads.programs import MAX_PROGRAMS, KnownPrograms, Program
from ebph.store import programs
from ebph.store.reading import DamagedError
from ebph.store.seal import seal
from tests.harness import HOME

SECOND = 10**9
RUNS = st.lists(st.tuples(st.text("ab/\udcff", max_size=3), st.integers(0, 2**32 - 1)))


def test_a_program_is_new_once_and_only_after_the_wait():
    known = KnownPrograms(since=100)
    assert not known.meet("/early", 0, 109, wait=10)
    assert known.meet("/late", 0, 110, wait=10)
    assert not known.meet("/late", 7, 111, wait=10)
    assert not known.meet("/early", 0, 111, wait=10)


def test_a_busy_program_asks_for_one_save_an_hour():
    known = KnownPrograms(0)
    for second in range(0, 7200, 60):
        known.meet("/a", 0, second * SECOND, 0)
    assert known.version == 2


def test_a_flood_pushes_out_only_its_own_least_recent():
    known = KnownPrograms(0, limit=64)
    others = [f"/bin/{number}" for number in range(20)]
    for path in others:
        known.meet(path, 0, 0, 0)
    for number in range(1, 500):
        known.meet(f"/tmp/{number}", 7, number * SECOND, 0)
        assert known.meet("/tmp/often", 7, number * SECOND, 0) == (number == 1)
        assert len(known) <= 64
    assert len(known) + known.forgotten == 520
    assert not any(known.meet(path, 0, 500 * SECOND, 0) for path in others)
    assert known.meet("/tmp/1", 7, 500 * SECOND, 0)


@given(RUNS, st.integers(0, 2**63 - 1))
def test_it_is_a_set_that_survives_saving(runs, now):
    known, seen = KnownPrograms(now), set()
    for path, user in runs:
        assert known.meet(path, user, now, 0) == (path not in seen)
        seen.add(path)
        restored = programs.decode(programs.encode(known))
        assert (restored.since, list(restored)) == (now, list(known))
        known = restored


def test_a_full_table_can_be_read_and_a_larger_one_cannot():
    full = [Program(number, 0, 0) for number in range(MAX_PROGRAMS + 1)]
    assert len(programs.decode(programs.encode(KnownPrograms(0, full[1:])))) == MAX_PROGRAMS
    with pytest.raises(DamagedError, match="more than"):
        programs.decode(programs.encode(KnownPrograms(0, full)))


def test_the_first_format_is_still_read(tmp_path):
    assert programs.read(tmp_path) is None
    content = (HOME / "tests/unit/formats/programs-1").read_bytes()
    (tmp_path / programs.FILE_NAME).write_bytes(content)
    known = programs.read(tmp_path)
    assert programs.encode(known) == content
    assert known.since == 1_700_000_000 * SECOND
    paths = ["/usr/bin/env", "/srv/\udcff", "/other"]
    assert [known.meet(path, 0, known.since, 0) for path in paths] == [False, False, True]


@pytest.mark.parametrize(
    "fields",
    [
        {"since": 0},
        *({"since": since, "programs": ""} for since in (None, "1", -1, 1.5, True, 2**63)),
        *({"since": 0, "programs": packed} for packed in (None, [], "é", "!", "AAAA")),
        {"since": 0, "programs": base64.b64encode(bytes(32)).decode()},
    ],
)
def test_damage_is_refused(fields):
    with pytest.raises(DamagedError):
        programs.decode(seal("programs", 1, fields))

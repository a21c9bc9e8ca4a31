"""The programs that the host has run."""

from hypothesis import given
from hypothesis import strategies as st

from ebph.decoding import decode
from ebph.model.workloads.programs import KnownPrograms, Program
from ebph.store.packing import pack, unpack
from ebph.store.state import SavedPrograms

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
    assert len(known) == 64
    assert len(known) + known.evicted == 20 + 499 + 1
    assert not any(known.meet(path, 0, 500 * SECOND, 0) for path in others)
    assert known.meet("/tmp/1", 7, 500 * SECOND, 0)


@given(RUNS, st.integers(0, 2**63 - 1))
def test_it_is_a_set_that_survives_saving(runs, now):
    known, seen = KnownPrograms(now), set()
    for path, user in runs:
        assert known.meet(path, user, now, 0) == (path not in seen)
        seen.add(path)
        since, rows = decode(SavedPrograms, unpack(pack([known.since, list(known)])))
        known = KnownPrograms(since, [Program(*row) for row in rows])

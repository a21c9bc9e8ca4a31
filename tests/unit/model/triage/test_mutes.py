"""Which findings a mute silences, and the file of mutes."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ebph.model.triage.mutes import MUTABLE_KINDS, Mute, Subject, silencing
from ebph.store import mutes as stored
from ebph.store.reading import DamagedError
from ebph.store.seal import seal

seeded = settings(max_examples=100, derandomize=True, deadline=None)


def test_a_finding_must_fit_all_that_a_mute_names_until_it_ends():
    mute = Mute(1, Subject(workload="a.service", kind="read"), 0, 10)
    assert silencing([mute], "/bin/x", "a.service", "read", 9) is mute
    assert silencing([mute], None, "a.service", "read", 9) is mute
    assert not silencing([mute], "/bin/x", "a.service", "read", 10)
    assert not silencing([mute], "/bin/x", "a.service", "write", 9)
    assert not silencing([mute], "/bin/x", None, "read", 9)


_names = st.none() | st.text(min_size=1) | st.just(",[{%41" * 1000)
_subjects = st.builds(Subject, _names, _names, st.none() | st.sampled_from(MUTABLE_KINDS))


@seeded
@given(st.lists(_subjects.filter(any), max_size=40))
def test_mutes_come_back_from_their_file(subjects):
    mutes = [Mute(number, it, 1.5, 2.5, number) for number, it in enumerate(subjects)]
    assert stored.decode(stored.encode(50, mutes)) == (50, mutes)


@pytest.mark.parametrize(
    "row",
    [
        [1, None, None, None, 0, 1, 0],
        [1, "/x", None, "reading", 0, 1, 0],
        [1, ["/x"], None, None, 0, 1, 0],
        [1, "/x", None, None, 0, 1e99, 0],
        [2, "/x", None, None, 0, 1, 0],
        [1],
        7,
    ],
)
def test_a_file_with_an_unsound_mute_is_damaged(row):
    with pytest.raises(DamagedError):
        stored.decode(seal("mutes", 1, {"last_id": 1, "mutes": [row]}))

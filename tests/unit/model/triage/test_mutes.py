"""Which findings a mute silences, and how mutes are stored."""

from dataclasses import asdict

from hypothesis import given, settings
from hypothesis import strategies as st

from ebph.decoding import decode
from ebph.model.triage.mutes import MUTABLE_KINDS, Mute, Mutes, Subject
from ebph.store.packing import pack, unpack
from ebph.store.state import SavedMutes

seeded = settings(max_examples=100, derandomize=True, deadline=None)


def test_a_finding_must_fit_all_that_a_mute_names_until_it_ends():
    mute = Mute(1, Subject(workload="a.service", kind="read"), 0, 10)
    assert Mutes(1, [mute]).silence("/bin/x", "a.service", "read", 9) is mute
    assert Mutes(1, [mute]).silence(None, "a.service", "read", 9) is mute
    assert not Mutes(1, [mute]).silence("/bin/x", "a.service", "read", 10)
    assert not Mutes(1, [mute]).silence("/bin/x", "a.service", "write", 9)
    assert not Mutes(1, [mute]).silence("/bin/x", None, "read", 9)


_names = st.none() | st.text(min_size=1) | st.just(",[{%41" * 1000)
_subjects = st.builds(Subject, _names, _names, st.none() | st.sampled_from(MUTABLE_KINDS))


@seeded
@given(st.lists(_subjects.filter(any), max_size=40))
def test_mutes_come_back_as_they_were_stored(subjects):
    mutes = [Mute(number, it, 1.5, 2.5, number) for number, it in enumerate(subjects)]
    assert decode(SavedMutes, unpack(pack([50, list(map(asdict, mutes))]))) == (50, mutes)

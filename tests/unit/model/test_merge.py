"""Merging profiles, and the file that holds several."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ebph.model.merger import merge
from ebph.model.pairs import without
from ebph.store import bundle
from ebph.store.folder import DamagedError
from tests.unit.store.test_store import profiles

several = st.lists(profiles, min_size=1, max_size=3)


@given(several)
def test_a_merge_loses_no_pair_and_trusts_only_what_was_normal(stored):
    state, table = merge([(each.state, each.pairs) for each in stored])
    train, test = table.sets()
    trusted = [each.pairs.sets()[1] for each in stored if each.state.status.testing]
    assert state.status.testing == bool(trusted)
    assert not any(without(each.pairs.sets()[0], train) for each in stored)
    assert not any(without(each, test) for each in trusted)
    for each in trusted:
        test = without(test, each)
    assert not (trusted and test)


@given(several, st.data())
def test_a_bundle_reads_back_and_any_cut_is_noticed(stored, data):
    content = bundle.pack(stored)
    assert bundle.unpack(content) == stored
    with pytest.raises(DamagedError):
        bundle.unpack(content[: data.draw(st.integers(0, len(content) - 2))])

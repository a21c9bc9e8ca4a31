"""Which learning a new or an imported file gets."""

import pytest
from hypothesis import given

from ebph.model.merge import without
from ebph.model.profile import Status
from ebph.model.succession import Correction, correction, with_import
from tests.unit.store.test_store import profiles


@pytest.mark.parametrize(
    ("on_replace", "same_content", "copied", "expected"),
    [
        ("inherit", True, True, Correction.NONE),
        ("inherit", False, True, Correction.NONE),
        ("inherit", True, False, Correction.COPY_PREDECESSOR),
        ("inherit", False, False, Correction.COPY_PREDECESSOR),
        ("fresh", True, True, Correction.NONE),
        ("fresh", True, False, Correction.COPY_PREDECESSOR),
        ("fresh", False, True, Correction.EMPTY),
        ("fresh", False, False, Correction.NONE),
    ],
)
def test_the_kernels_guess_is_put_right(on_replace, same_content, copied, expected):
    assert correction(on_replace, same_content=same_content, copied=copied) is expected


@given(profiles, profiles)
def test_an_import_never_takes_away(own, imported):
    state, pairs = with_import((own.state, own.pairs), (imported.state, imported.pairs))
    train, test = pairs.sets()
    for part in (own, imported):
        assert not without(part.pairs.sets()[0], train)
        if part.state.status.testing:
            assert state.status.testing
            assert not without(part.pairs.sets()[1], test)
    assert state.status is Status.LOCKED or own.state.status is not Status.LOCKED
    assert (state.anomalies, state.response) == (own.state.anomalies, own.state.response)

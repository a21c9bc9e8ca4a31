"""Which learning a new or an imported file gets."""

import pytest
from hypothesis import given

from ebph.model import succession
from ebph.model.pairs import without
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


@pytest.mark.parametrize(
    ("path", "other", "folder"),
    [
        ("/opt/app/v1/tool", "/opt/app/v2/tool", "/opt/app"),
        ("/snap/app/99/bin/tool", "/snap/app/100/bin/tool", "/snap/app"),
        ("/opt/app-1.9.2/tool", "/opt/app-2.0.0-rc1/tool", "/opt"),
        ("/srv/releases/3fa9c01/tool", "/srv/releases/b71e0d4/tool", "/srv/releases"),
        (f"/nix/store/{'a1' * 16}-app-1.2/x", f"/nix/store/{'zq' * 16}-app-1.3/x", "/nix/store"),
        (f"/nix/store/{'a1' * 16}-app-1.2/x", f"/nix/store/{'zq' * 16}-web-1.2/x", None),
        ("/home/user1/tool", "/home/user2/tool", None),
        ("/opt/v1/tool", "/opt/v2/other", None),
        ("/opt/1/1/tool", "/opt/2/2/tool", None),
        ("/opt/v1/tool", "/opt/v1/tool", None),
        ("/opt/v1/tool", "", None),
    ],
)
def test_folders_of_versions(path, other, folder):
    assert succession.folder_of_versions(path, other) == folder
    assert succession.folder_of_versions(other, path) == folder


@pytest.mark.parametrize("theirs", Status)
@pytest.mark.parametrize("own", Status)
def test_a_known_file_takes_over_only_to_be_checked_more_strictly(own, theirs):
    strictness = {Status.NORMAL: 1, Status.LOCKED: 2}
    facts = {"own": own, "theirs": theirs, "same_content": False}
    stricter = strictness.get(theirs, 0) > strictness.get(own, 0)
    assert succession.takes_over("inherit", **facts, same_program=True) == stricter
    assert not succession.takes_over("inherit", **facts, same_program=False)
    assert not succession.takes_over("fresh", **facts, same_program=True)

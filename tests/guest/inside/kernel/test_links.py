"""Writes by name through links on file systems that only the guests are sure to have."""

import pytest

from tests.live.baselines.test_names import PADDING, Scene, in_namespace


@pytest.mark.parametrize(
    "setup",
    [
        "truncate -s 320M image && mkfs.xfs -q image && mount -o loop image d",
        "mkdir upper work && mount -t overlay o -o lowerdir=d,upperdir=upper,workdir=work d",
    ],
    ids=["xfs", "overlay"],
)
def test_links_on_other_filesystems(access_monitor, tmp_path, setup):
    scene = Scene(access_monitor, tmp_path)
    setup += f" && ln -s {PADDING}.. d/up"
    assert "new" in in_namespace(scene, setup, "native mkdir d/up/new 448")

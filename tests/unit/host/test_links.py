"""Who decides where a path leads."""

import os

from ebph.host.links import only_owner_can_redirect


def test_paths_that_others_could_bend_or_spell_without_end(tmp_path):
    (tmp_path / "v1").mkdir()
    (tmp_path / "v1/tool").touch()
    (tmp_path / "current").symlink_to("v1")
    (tmp_path / "again").symlink_to(".")
    (tmp_path / "open").mkdir()
    (tmp_path / "open").chmod(0o777)
    (tmp_path / "open/tool").symlink_to("../current/tool")
    (tmp_path / "tool").symlink_to(tmp_path / "open/tool")
    expected = {
        "current/tool": True,
        "again/current/tool": True,
        "again/again/current/tool": False,
        "open/tool": False,
        "tool": False,
        "missing": False,
    }
    assert {name: only_owner_can_redirect(f"{tmp_path}/{name}") for name in expected} == expected
    assert not only_owner_can_redirect(f"/proc/{os.getpid()}/root{tmp_path}/current/tool")

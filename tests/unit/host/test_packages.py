"""Whether a package owns a path."""

import os

import pytest

from ebph.host.packages import is_packaged


def install(database, package, *paths):
    partial = database / "info/partial"
    partial.write_bytes(b"".join(os.fsencode(path) + b"\n" for path in paths))
    partial.rename(database / f"info/{package}.list")


@pytest.fixture
def database(tmp_path):
    (tmp_path / "info").mkdir()
    install(tmp_path, "a:amd64", "/opt/first", "/bin/old", "/usr/bin/new", "/opt/\udcff", "/opt/z")
    return tmp_path


def test_only_a_whole_path_is_owned(database):
    for path in ("/opt/first", "/opt/\udcff", "/opt/z"):
        assert is_packaged(path, database)
    for path in ("/first", "/tmp/opt/first", "/opt/firs", "/opt/first\n/bin/old", "", "memfd:z"):
        assert not is_packaged(path, database)
    assert not is_packaged("/opt/first", database / "missing")


def test_merged_folders_have_two_spellings(database):
    merged = os.path.realpath("/bin") == "/usr/bin"
    assert is_packaged("/usr/bin/old", database) == is_packaged("/bin/new", database) == merged
    assert not is_packaged("/usr/opt/first", database)


def test_installing_upgrading_and_removing_are_seen_at_once(database):
    os.utime(database / "info", (0, 0))
    assert not is_packaged("/opt/b1", database)
    install(database, "b", "/opt/b1")
    assert is_packaged("/opt/b1", database)
    install(database, "b", "/opt/b22")
    assert (is_packaged("/opt/b1", database), is_packaged("/opt/b22", database)) == (False, True)
    (database / "info/b.list").unlink()
    assert not is_packaged("/opt/b22", database)


def test_diversions(database):
    install(database, "b", "/opt/first", "/opt/alone")
    diversions = "/opt/first /opt/first.a b /opt/z /opt/z.real : /opt/alone /opt/alone.other b "
    (database / "diversions").write_text(diversions.replace(" ", "\n"))
    for path in ("/opt/first", "/opt/first.a", "/opt/z.real"):
        assert is_packaged(path, database)
    for path in ("/opt/z", "/opt/alone.other"):
        assert not is_packaged(path, database)


def test_a_package_owns_its_own_scripts(database):
    assert is_packaged(f"{database}/info/a:amd64.postinst", database)
    assert is_packaged(f"{database}/tmp.ci/preinst", database)
    assert not is_packaged(f"{database}/info/b.postinst", database)


@pytest.mark.slow
def test_the_real_database():
    assert is_packaged(os.path.realpath("/bin/sh"))
    assert not is_packaged(__file__)

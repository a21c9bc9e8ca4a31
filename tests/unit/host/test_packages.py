"""Whether a package owns a path. The real dpkg-query reads a database that the tests write."""

import os
import random

import pytest

from ebph.host.packages import packaged, provenances, recent_installs

STANZA = """\
Package: {}
Status: install ok installed
Maintainer: Nobody
Architecture: amd64
Multi-Arch: same
Version: 1
Description: a test

"""


def is_packaged(path):
    return packaged([path]) == {path}


def install(database, package, *paths):
    listed = b"".join(os.fsencode(path) + b"\n" for path in paths)
    (database / f"info/{package}:amd64.list").write_bytes(listed)
    names = [each.name.partition(":")[0] for each in database.glob("info/*.list")]
    (database / "status.new").write_text("".join(map(STANZA.format, names)))
    (database / "status.new").rename(database / "status")


@pytest.fixture
def database(tmp_path, monkeypatch):
    monkeypatch.setenv("DPKG_ADMINDIR", str(tmp_path))
    (tmp_path / "info").mkdir()
    (tmp_path / "info/format").write_text("1\n")
    install(tmp_path, "a", "/opt/first", "/bin/old", "/usr/bin/new", "/opt/\udcff", "/opt/z")
    return tmp_path


def test_only_a_whole_path_is_owned(database):
    owned = {"/opt/first", "/opt/\udcff", "/opt/z"}
    others = {"/first", "/tmp/opt/first", "/opt/firs", "/opt/first\n/bin/old", "", "memfd:z"}
    others |= {"/opt/*", "/opt/?", "/opt/[z]", "/opt/\\z", "/opt/z/", "--help", "/" + "x" * 200_000}
    assert packaged(owned | others) == owned


@pytest.mark.parametrize("seed", range(5))
def test_many_odd_names_are_each_found_and_no_others(database, seed):
    rng = random.Random(seed)
    words = *"a*?[]\\ \t\r,\udcffé", ": /x", " to: ", "\u2028"
    paths = sorted({"/x" + "".join(rng.choices(words, k=rng.randrange(5))) for _ in range(500)})
    install(database, "b", *paths[::2])
    assert packaged(paths) == set(paths[::2])


def test_merged_folders_have_two_spellings(database):
    merged = os.path.realpath("/bin") == "/usr/bin"
    assert is_packaged("/usr/bin/old") == is_packaged("/bin/new") == merged
    assert not is_packaged("/usr/opt/first")


def test_installing_upgrading_and_removing_are_seen_at_once(database):
    assert not is_packaged("/opt/b1")
    install(database, "b", "/opt/b1")
    assert is_packaged("/opt/b1")
    install(database, "b", "/opt/b22")
    assert packaged(["/opt/b1", "/opt/b22"]) == {"/opt/b22"}
    (database / "info/b:amd64.list").unlink()
    assert not is_packaged("/opt/b22")


def test_diversions(database):
    install(database, "b", "/opt/first", "/opt/alone")
    diversions = "/opt/first /opt/first.a b /opt/z /opt/z.real : /opt/alone /opt/alone.other b "
    (database / "diversions").write_text(diversions.replace(" ", "\n"))
    owners = {"/opt/first": "b", "/opt/first.a": "a", "/opt/z.real": "a"}
    paths = [*owners, "/opt/z", "/opt/alone.other"]
    assert list(filter(is_packaged, paths)) == list(owners)
    assert {path: it.package for path, it in provenances(dict.fromkeys(paths)).items()} == owners


def test_each_package_gets_its_own_code_though_some_have_no_files(database):
    for package in "bd":
        (database / package).touch(0o755)
        install(database, package, database / package)
    install(database, "c")
    code = {each.package: each.code for each in recent_installs(0)}
    assert code == {"a": set(), "b": {f"{database}/b"}, "c": set(), "d": {f"{database}/d"}}


def test_a_package_owns_its_own_scripts(database):
    assert is_packaged(f"{database}/info/a:amd64.postinst")
    assert is_packaged(f"{database}/tmp.ci/preinst")
    assert not is_packaged(f"{database}/info/b.postinst")


@pytest.mark.slow
def test_the_real_database():
    assert is_packaged(os.path.realpath("/bin/sh"))
    assert not is_packaged(__file__)

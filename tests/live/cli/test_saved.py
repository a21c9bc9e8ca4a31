"""`inspect` of profiles on disk, with no daemon."""

import json
import shutil
from types import SimpleNamespace

import pytest

from tests.harness import Daemon, assert_one_line, install, run, wait_for


@pytest.fixture(scope="module")
def left(tmp_path_factory):
    """What a daemon has left behind, and what it said of each program before it stopped."""
    folder = tmp_path_factory.mktemp("saved")
    daemon = Daemon(folder / "root")
    names = "locked", "a/twin", "b/twin", "upgraded", "odd\x1b\udcff"
    tools = {name: install("play", folder / "bin" / name) for name in names}
    try:
        daemon.start()
        for name, tool in tools.items():
            tool.write_bytes(tool.read_bytes() + bytes(tool))
            run(tool, 39)
            daemon.train(tool, 39, then="lock" if name == "locked" else "normalize")
        old_key = daemon.inspect(tools["upgraded"])["key"]
        shutil.copy(tools["locked"], folder / "new")
        (folder / "new").replace(tools["upgraded"])
        run(tools["upgraded"], 39)
        wait_for(lambda: daemon.events("executable_replaced"))
        daemon.admin("export", tools["locked"], "-o", folder / "one")
        daemon.admin("export", "--all", "-o", folder / "all")
        live = {name: daemon.inspect(tool) for name, tool in tools.items()}
        while_running = inspect(daemon, folder / "one")
        daemon.stop()
    finally:
        daemon.kill()
    return SimpleNamespace(
        daemon=daemon,
        folder=folder,
        tools=tools,
        live=live,
        old_key=old_key,
        while_running=while_running,
    )


def inspect(daemon, *arguments, **options):
    return json.loads(daemon.admin("inspect", "--json", *arguments, **options).stdout)


def refusal(left, *arguments):
    return left.daemon.admin("inspect", *arguments, check=False)


def test_the_saved_copy_is_what_the_daemon_had(left):
    for name, tool in left.tools.items():
        copy = inspect(left.daemon, tool)
        assert copy.pop("saved")["file"] == f"{left.daemon.paths.profiles}/{copy['key']}"
        assert copy == left.live[name] | {"memory": 0}
    assert left.daemon.admin("inspect", left.tools["locked"]).stdout.startswith("Saved copy:")


def test_every_way_to_name_it(left, tmp_path):
    key, tool = left.live["locked"]["key"], left.tools["locked"]
    (tmp_path / "link").symlink_to(tool)
    (tmp_path / "hard").hardlink_to(tool)
    files = (
        [left.daemon.paths.profiles / key],
        [left.folder / "one"],
        ["--from", left.folder / "one"],
    )
    for words in (["locked"], ["--key", key], ["link"], ["./hard"], *files):
        assert inspect(left.daemon, *words, cwd=tmp_path)["key"] == key
    assert inspect(left.daemon, "odd\\x1b\\xff")["key"] == left.live["odd\x1b\udcff"]["key"]
    twin = inspect(left.daemon, left.tools["a/twin"], "--from", left.folder / "all")
    assert twin["test"] == left.live["a/twin"]["test"] != []
    assert left.while_running["saved"]["file"] == str(left.folder / "one")


def test_a_replaced_files_profile_gives_way(left):
    assert inspect(left.daemon, "upgraded")["key"] == left.live["upgraded"]["key"]
    assert inspect(left.daemon, "--key", left.old_key)["superseded"]


def test_refusals(left):
    assert_one_line(refusal(left, "/no/such"), 3, "no daemon", "no profile is saved for /no/such")
    assert_one_line(refusal(left, "--key", "1"), 3, "no daemon")
    assert_one_line(refusal(left, "--tid", "1"), 3, "no daemon")
    assert_one_line(refusal(left, "--key", "one"), 2, "not a whole number")
    assert_one_line(refusal(left), 2, "required")
    assert_one_line(refusal(left, "twin"), 1, left.tools["a/twin"], left.tools["b/twin"], "--key")
    assert_one_line(refusal(left, left.folder / "all"), 1, "profiles: ", "--from")
    assert_one_line(
        refusal(left, "other", "--from", left.folder / "all"), 1, "no profile for other"
    )
    assert_one_line(refusal(left, "--from", "/dev/zero"), 1, "not a regular file")


def test_a_damaged_file_is_named_and_left_alone(left, own):
    key = left.live["locked"]["key"]
    assert_one_line(own.admin("inspect", "locked", check=False), 3, "no daemon")
    own.paths.profiles.mkdir(parents=True)
    (damaged := own.paths.profiles / key).write_bytes(b"\0" * 100)
    assert_one_line(own.admin("inspect", "locked", check=False), 3, "1 file that cannot be read")
    for words in (["--key", key], [damaged]):
        assert_one_line(
            own.admin("inspect", *words, check=False), 1, damaged, "not an ebpH profile"
        )
    assert list(own.paths.profiles.iterdir()) == [damaged]

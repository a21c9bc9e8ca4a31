"""What `executable_replaced` says of a file's package, with the real dpkg on a private database."""

import pytest

from tests.harness import Daemon, built, run, wait_for
from tests.hung import private_mounts, threads_waiting_in
from tests.packages import Dpkg
from tests.pending import assert_detects


@pytest.fixture(scope="module")
def dpkg(tmp_path_factory):
    return Dpkg(tmp_path_factory.mktemp("packages"))


@pytest.fixture(scope="module")
def mounts():
    with private_mounts() as namespace:
        yield namespace


@pytest.fixture(scope="module")
def daemon(dpkg, mounts, tmp_path_factory):
    daemon = Daemon(tmp_path_factory.mktemp("root"))
    yield daemon.start(within=(*mounts.within, *dpkg.within))
    daemon.kill()
    daemon.assert_no_faults()


def build_of_play(path, mark):
    """Put a `play` with content of its own at a path, as a new file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    staged = path.with_suffix(".new")
    staged.write_bytes(built("play").read_bytes() + f"{path} {mark}".encode())
    staged.chmod(0o755)
    return staged.replace(path)


def replaced(daemon, path, count):
    """The package's fields and the end of the log's line, for a path's latest replacement."""
    wait_for(lambda: len(daemon.events("executable_replaced", path)) == count)
    event = daemon.events("executable_replaced", path)[-1]
    line = [line for line in daemon.log() if f"{path} has new content" in line][-1]
    return event["package"], event["version"], event["provenance"], line.partition("; ")[2]


def test_an_upgrade_is_told_from_a_change_by_hand(daemon, dpkg, tmp_path):
    tool = dpkg.folder / "bin/tool"
    dpkg.install("tool", "1", {tool: build_of_play(tmp_path / "tool", 1)})
    daemon.train(tool, 39, then="lock")
    scripts = {"postinst": f"{tool} 39"}
    dpkg.install("tool", "2", {tool: build_of_play(tmp_path / "tool", 2)}, scripts=scripts)
    words = "it is what the package tool 2 shipped"
    assert replaced(daemon, tool, 1) == ("tool", "2", "packaged", words)
    run(build_of_play(tool, "by hand"), 39)
    words = "it was changed by hand, and is not what the package tool 2 shipped"
    assert replaced(daemon, tool, 2) == ("tool", "2", "modified", words)
    dpkg.install("other", "1", {dpkg.folder / "other": "text"})
    dpkg.remove("tool")
    run(build_of_play(tool, "own"), 39)
    assert replaced(daemon, tool, 3) == (None, None, "unpackaged", "no package owns it")


def test_a_containers_file_is_not_the_hosts_package(daemon, dpkg, tmp_path):
    tool, inner = dpkg.folder / "shared/boxed", tmp_path / "image/boxed"
    dpkg.install("boxed", "1", {tool: build_of_play(tmp_path / "boxed", 1)})
    script = f"mount --bind {inner.parent} {tool.parent} && {tool} 39"
    for mark in (1, 2):
        build_of_play(inner, mark)
        run("unshare", "--mount", "--propagation=private", "sh", "-c", script)
        wait_for(lambda: daemon.inspect(inner)["sha256"])
    assert replaced(daemon, tool, 1)[:3] == (None, None, "container")


def test_a_hung_database_delays_nothing_else_and_loses_no_event(daemon, dpkg, mounts, play):
    tools = [play.with_name(name) for name in ("first", "second")]
    for tool in tools:
        daemon.train(build_of_play(tool, 1), 39, then="lock")
    daemon.train(play, 39, then="lock")
    with mounts.hang(dpkg.database):
        for tool in tools:
            run(build_of_play(tool, 2), 39)
        wait_for(lambda: threads_waiting_in(daemon.pid), "a thread on the hung mount")
        assert_detects(daemon, play)
        assert [daemon.inspect(tool)["status"] for tool in tools] == ["locked", "locked"]
        assert daemon.events("executable_replaced", tools[0]) == []
        daemon.stop()
    for tool in tools:
        assert replaced(daemon, tool, 1) == (None, None, "unknown", "")

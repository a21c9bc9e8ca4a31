"""Identity and faults that need mounts."""

import errno
import os
from contextlib import contextmanager

import pytest

from tests.harness import install, new_cgroup, run, wait_for

CONTAINER = "c0ffee" * 10 + "beef"


@contextmanager
def mounted(point, *arguments):
    point.mkdir(parents=True, exist_ok=True)
    run("mount", *arguments, point)
    try:
        yield point
    finally:
        run("umount", "--lazy", point)


@contextmanager
def file_system(tmp_path, size, *mkfs):
    with mounted(tmp_path / "disks", "-t", "tmpfs", "none") as disks:
        run("truncate", "-s", size, disks / "disk")
        run(*mkfs, disks / "disk")
        with mounted(tmp_path / "files", disks / "disk") as point:
            yield point


def assert_apart(daemon, first, second):
    """Files alike in content and time, so that only their identity keeps their profiles apart."""
    for path in (first, second):
        os.utime(path, (1, 1))
    daemon.train(first, 39)
    run(second, 110)
    one, other = daemon.inspect(first), daemon.inspect(second)
    assert one["key"] != other["key"]
    assert [(each["status"], each["count"]) for each in (one, other)] == [
        ("normal", 5),
        ("training", 5),
    ]


def test_a_reused_inode_inherits_nothing(daemon, tmp_path):
    with file_system(tmp_path, "16M", "mkfs.ext4") as point:
        old = install("play", point / "old")
        os.utime(old, (1, 1))
        inode = old.stat().st_ino
        daemon.train(old, 39)
        old.unlink()
        new = install("play", point / "new")
        os.utime(new, (1, 1))
        assert new.stat().st_ino == inode
        run(new, 110)
        profile = daemon.inspect(new)
        assert (profile["status"], profile["count"], profile["test"]) == ("training", 5, [])


def test_inodes_above_32_bits(daemon, tmp_path):
    with file_system(tmp_path, "6T", "mkfs.xfs", "-l", "size=64m") as point:
        by_low_bits = {}
        for number in range(6):  # each new folder goes to another allocation group
            path = install("play", point / str(number) / "play")
            by_low_bits.setdefault(path.stat().st_ino % 2**32, []).append(path)
        first, second, *_ = max(by_low_bits.values(), key=len)
        assert second.stat().st_ino > 2**32
        assert_apart(daemon, first, second)


def test_equal_inodes_in_two_btrfs_subvolumes(daemon, tmp_path):
    with file_system(tmp_path, "128M", "mkfs.btrfs") as point:
        run("btrfs", "subvolume", "create", point / "one")
        first = install("play", point / "one/play")
        run("btrfs", "subvolume", "snapshot", point / "one", point / "two")
        assert first.stat().st_ino == (point / "two/play").stat().st_ino
        assert_apart(daemon, first, point / "two/play")


def test_containers_from_one_image_share_profiles(daemon, tmp_path):
    install("play", tmp_path / "image/contained")

    def container(name, cgroup, *words):
        folders = [tmp_path / name / part for part in ("upper", "work", "root")]
        for folder in folders:
            folder.mkdir(parents=True)
        upper, work, root = folders
        layers = f"lowerdir={tmp_path}/image,upperdir={upper},workdir={work}"
        script = (
            f"echo $$ > {cgroup}/cgroup.procs; "
            f"mount -t overlay -o {layers} none {root}; "
            f"cd {root}; mkdir old; pivot_root . old; exec /contained $@"
        )
        run("unshare", "--mount", "--pid", "--fork", "sh", "-ec", script, "sh", *words)

    with new_cgroup("system.slice", f"docker-{CONTAINER}.scope") as (*_, cgroup):
        container("first", cgroup, 39)
        container("second", cgroup, 110)
        [row] = daemon.profiles("/contained")
        assert daemon.ask("normalize", key=row["key"])["count"] == 10
        container("recreated", cgroup, 39)
        container("unusual", cgroup, 102)
    [event] = daemon.events("anomaly", "/contained")
    assert (event["container"], event["unit"]) == (CONTAINER, f"docker-{CONTAINER}.scope")
    assert event["cgroup"].endswith(f"/system.slice/{event['unit']}")
    assert event["pid"] > 1


def test_a_full_disk(own, play):
    with mounted(own.root, "-t", "tmpfs", "-o", "size=1m", "none"):
        own.start()
        own.train(play, 39, then="lock")
        own.ask("save")
        saved = own.paths.profiles / own.inspect(play)["key"]
        whole = saved.read_bytes()
        with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
            (own.root / "filler").write_bytes(bytes(1 << 20))

        run(play, "[200", 110, "]")
        assert "No space left" in own.admin("save", check=False).stderr
        status = own.status()
        assert (status["degraded"], status["anomalies"]) == (True, 200)
        for name in (
            "save profiles",
            "ebph.log",
            "events.jsonl",
            "save incidents",
            "save evidence",
        ):
            wait_for(lambda name=name: name in str(own.status()["problems"]))
        assert saved.read_bytes() == whole

        (own.root / "filler").unlink()
        wait_for(lambda: not own.status()["degraded"])
        assert saved.read_bytes() != whole
        assert len(own.events("anomaly", play)) == 200
        own.stop()

"""The parsers of /proc and of cgroup paths."""

import os
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ebph.host.cgroups import describe_cgroup
from ebph.host.mounts import Mount, parse_mountinfo
from ebph.host.procfs import Task, parse_stat
from ebph.model.state import FileId

names = st.binary(min_size=1) | st.text(min_size=1).map(str.encode)
ID = "ab12" * 16


@given(names, st.integers(0, 1 << 22), st.integers(0, 1 << 32))
def test_stat_with_any_name(name, ppid, flags):
    assert parse_stat(b"7 (%s) S %d 7 7 0 -1 %d 0 0\n" % (name, ppid, flags)) == Task(ppid, flags)


@given(names, names, st.lists(st.just(b"shared:1"), max_size=2))
def test_mountinfo_with_any_path(root, point, optional):
    def escaped(path):
        return re.sub(rb"[ \t\n\\]", lambda match: b"\\%03o" % match[0][0], path)

    fields = [b"1 2 8:300", escaped(root), escaped(point), b"rw", *optional, b"- ext4 /dev/x rw\n"]
    expected = Mount(os.makedev(8, 300), os.fsdecode(root), os.fsdecode(point), "ext4")
    assert parse_mountinfo(b" ".join(fields)) == [expected]


@given(st.integers(0, 4095), st.integers(0, (1 << 20) - 1))
def test_devices_are_numbered_as_stat_numbers_them(major, minor):
    assert FileId(device=major << 20 | minor).st_dev == os.makedev(major, minor)


@pytest.mark.parametrize(
    ("path", "unit", "container"),
    [
        ("/", None, None),
        ("/system.slice/nginx.service", "nginx.service", None),
        ("/user.slice/user@1000.service/app.slice/mpd.service", "mpd.service", None),
        (f"/system.slice/docker-{ID}.scope", f"docker-{ID}.scope", ID),
        (f"/docker/{ID}", None, ID),
        (f"/machine.slice/libpod-{ID}.scope/container", f"libpod-{ID}.scope", ID),
        (f"/kubepods.slice/x.slice/cri-containerd-{ID}.scope", f"cri-containerd-{ID}.scope", ID),
        ("/lxc.payload.web/system.slice/ssh.service", "ssh.service", "web"),
    ],
)
def test_cgroup_paths(path, unit, container):
    assert describe_cgroup(path) == {"cgroup": path, "unit": unit, "container": container}


@given(st.text())
def test_any_cgroup_path_yields_only_its_own_parts(path):
    found = describe_cgroup(path)
    assert all(part is None or part in path for part in found.values())

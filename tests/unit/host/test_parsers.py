"""The parsers of /proc and of cgroup paths."""

import os
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ebph.host.cgroups import parse_cgroups, unit_of
from ebph.host.mounts import Mount, parse_mountinfo
from ebph.host.procfs import Task, parse_stat
from ebph.model.state import FileId

names = st.binary(min_size=1) | st.text(min_size=1).map(str.encode)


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
    ("path", "unit"),
    [
        ("/", None),
        ("/system.slice/nginx.service", "nginx.service"),
        ("/user.slice/user@1000.service/app.slice/mpd.service", "mpd.service"),
        ("/machine.slice/libpod-ab12.scope/container", "libpod-ab12.scope"),
        ("/lxc.payload.web/system.slice/ssh.service", "ssh.service"),
    ],
)
def test_the_unit_of_a_cgroup(path, unit):
    assert unit_of(path) == unit


_CGROUPS = st.text(st.characters(blacklist_characters="\n"), min_size=1).map("/{}".format)


@given(_CGROUPS, _CGROUPS)
def test_the_pids_controller_counts_where_version_2_says_nothing(unified, pids):
    version_1 = f"5:memory:/other\n4:cpu,pids:{pids}\n1:name=systemd:/other\n"
    assert parse_cgroups(f"0::{unified}\n") == unified
    assert parse_cgroups(f"{version_1}0::{unified}\n") == unified
    assert parse_cgroups(f"{version_1}0::/\n") == parse_cgroups(version_1) == pids
    assert (parse_cgroups("0::/\n"), parse_cgroups("")) == ("/", "")

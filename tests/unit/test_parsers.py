"""The smaller parsers: requests, /proc, cgroup paths and the shared header."""

import contextlib
import ctypes
import json
import os
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ebph.errors import UsageError
from ebph.host.cgroups import describe_cgroup
from ebph.host.mounts import Mount, parse_mountinfo
from ebph.host.procfs import Task, parse_stat
from ebph.kernel.layout import STRUCTS, Header
from ebph.minimum import MINIMUM, shortfall
from ebph.model.state import FileId
from ebph.text import valid_unicode
from ebph.wire import events, protocol

names = st.binary(min_size=1) | st.text(min_size=1).map(str.encode)
values = st.recursive(st.none() | st.integers() | st.text(), st.lists)
ID = "ab12" * 16


@given(
    st.binary()
    | st.dictionaries(st.sampled_from(["version", "command"]), values).map(protocol.encode)
)
def test_any_request_is_refused_or_has_a_command(line):
    with contextlib.suppress(UsageError):
        assert isinstance(protocol.parse_request(line)["command"], str)


@given(names)
def test_any_name_makes_one_harmless_line_in_each_log(raw):
    name = valid_unicode(os.fsdecode(raw))
    event = {"type": "start_normal", "time": 0, "path": name, "comm": name, "key": "1"}
    assert events.log_line(event).isprintable()
    line = protocol.encode(event)
    assert re.fullmatch(rb"[ -~]+\n", line)
    assert json.loads(line)["path"].encode() == name.encode()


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


@given(st.lists(st.tuples(st.sampled_from([8, 16, 32, 64]), st.integers(1, 5)), min_size=1))
def test_header_fields_are_laid_out_as_in_c(fields):
    body = "".join(f" u{bits} f{i}[N][{n}]; /* ; }} */\n" for i, (bits, n) in enumerate(fields))
    struct, offset = Header(f"#define N 3\nstruct s {{\n{body}}};").structs["s"], 0
    for i, (bits, n) in enumerate(fields):
        offset += -offset % (bits // 8)
        assert getattr(struct, f"f{i}").offset == offset
        offset += bits // 8 * 3 * n


def test_counters_do_not_share_a_cache_line_with_what_the_straight_path_reads():
    assert ctypes.sizeof(STRUCTS["block"]) % 64 == 0
    assert STRUCTS["block"].pairs.offset % 64 == 0
    assert STRUCTS["profile_head"].count.offset >= 64


@given(st.sampled_from(list(MINIMUM)), st.integers(0, 20), st.integers(0, 120), st.text())
def test_versions_compare_by_number_whatever_follows(name, major, minor, rest):
    assert bool(shortfall(name, f"{major}.{minor}-{rest}")) == ((major, minor) < MINIMUM[name])
    assert not shortfall(name, f"unknown{rest}")

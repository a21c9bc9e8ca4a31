"""Files of profiles cost memory and time in proportion to their size."""

import hashlib
import json
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ebph.store import bundle, format
from ebph.store.directory import ProfileFolder
from ebph.store.format import encode
from ebph.store.reading import DamagedError
from tests.capped import MIB, assert_done, capped, full_profile, tiny_profile
from tests.harness import assert_one_line, sizes

TINY = encode(tiny_profile(1))


def sealed(kind, body):
    return b"ebpH %s 1 %s\n%s\n" % (kind, hashlib.sha256(body).hexdigest().encode(), body)


def merge(*files, **caps):
    return capped("ebph-admin", "merge", "--json", *files, "-o", "/dev/null", **caps)


@sizes(30 * MIB, bundle.MAX_BYTES)
@pytest.mark.parametrize(
    ("start", "unit", "cause"),
    [
        (b"", b"12\n", "not an ebpH profile"),
        (bundle.heading(9), b"12\n", "not an ebpH profile"),
        (b"", b"x", "larger than any profile"),
        (b"", b"\n", "empty"),
    ],
    ids=["tiny lines", "tiny lines in a bundle", "one line", "blank lines"],
)
def test_a_large_file_of_no_profiles_is_refused_in_little_memory(
    tmp_path, size, start, unit, cause
):
    (file := tmp_path / "file").write_bytes(start + unit * ((size - len(start)) // len(unit)))
    assert_one_line(capped("ebph-admin", "diff", file, file, mib=16), 1, cause)


@pytest.mark.parametrize("kind", [b"profile", b"bundle"])
@pytest.mark.parametrize("body", [b"[" * 90_000, b'{"a":[%s{}]}' % (b"{}," * 1_300_000)], ids=len)
def test_deep_and_wide_json(tmp_path, kind, body):
    (tmp_path / "file").write_bytes(sealed(kind, body))
    assert_one_line(merge(tmp_path / "file", mib=32), 1, "cannot use")


@sizes(format.MAX_BYTES, bundle.MAX_BYTES)
def test_profiles_and_files_at_their_limits(tmp_path, size):
    body = TINY.splitlines()[1]
    largest = sealed(b"profile", body[:-1] + b" " * (format.MAX_BYTES - len(TINY)) + b"}")
    (file := tmp_path / "file").write_bytes(largest * (size // len(largest)))
    assert file.stat().st_size == size
    assert_done(merge(file, mib=32 + 1.1 * size / MIB))
    os.truncate(file, bundle.MAX_BYTES + 1)
    assert_one_line(merge(file), 1, "larger than 256 MiB")
    file.write_bytes(sealed(b"profile", body[:-1] + b" " * format.MAX_BYTES + b"}"))
    assert_one_line(merge(file, mib=32), 1, "larger than any profile")


@sizes(MIB // 4, bundle.MAX_BYTES)
@pytest.mark.parametrize("make", [tiny_profile, full_profile])
def test_as_many_profiles_as_fit(tmp_path, size, make):
    count = size // len(encode(make(10**6)))
    with (file := tmp_path / "file").open("wb") as stream:
        stream.writelines(encode(make(number)) for number in range(count))
    caps = {"mib": 16 + 5 * size / MIB, "seconds": 10 + 10 * size // MIB}
    assert json.loads(assert_done(merge(file, "--as-one", **caps)))["read"] == count
    assert assert_done(capped("ebph-admin", "diff", file, file, **caps)) == "0 profiles differ\n"


def test_a_file_that_is_named_thousands_of_times_is_read_once(tmp_path):
    (tmp_path / "f").write_bytes(bundle.pack([tiny_profile(number) for number in range(300)]))
    assert_done(capped("ebph-admin", "merge", *["f"] * 5000, "-o", "out", mib=16, cwd=tmp_path))
    assert {each.state.count for each in bundle.read(tmp_path / "out")} == {5000}


def test_pipes_and_devices_are_refused_at_once(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(pipe, "r+b", buffering=0):  # a writer that writes nothing
        for name in (pipe, "/dev/zero", tmp_path):
            assert_one_line(capped("ebph-admin", "diff", name, name), 1, "not a regular file")


@pytest.mark.parametrize("make", [os.mkfifo, lambda path: os.symlink("/dev/null", path)])
def test_pipes_and_devices_in_the_state_folder(tmp_path, make):
    make(tmp_path / "7")
    with pytest.raises(DamagedError, match="not a regular file"):
        ProfileFolder(tmp_path).read(7)


@settings(max_examples=40)
@given(st.lists(st.sampled_from([b"\n", b"\r", b"\r\n", b" \t", b" " * 70_000]), max_size=5))
def test_space_between_lines_does_not_matter(spaces):
    profiles, space = [tiny_profile(1), tiny_profile(2)], b"".join(spaces)
    content = space + bundle.pack(profiles).replace(b"\n", space + b"\n" + space)
    assert bundle.unpack(content) == profiles

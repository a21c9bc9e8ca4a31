"""Traces and recordings cost memory and time in proportion to their size."""

import gzip
import lzma
import os
import struct
import zlib

import pytest

from ebph.recording import format
from ebph.replay.streams import MAX_RECORDING_BYTES
from ebph.replay.traces import MAX_BATCH_CALLS, MAX_THREADS
from ebph.store.format import encode
from ebph.store.seal import seal, unseal
from tests.capped import MIB, assert_done, capped, tiny_profile
from tests.harness import HOME, assert_one_line, sizes

RECORDING = HOME / "tests/unit/formats/recording-1"
HEADER = format.header(0, every_call=True)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "file"


def train(*arguments, **caps):
    return capped("ebph-replay", "train", *arguments, "-o", "/dev/null", **caps)


def check(file, *arguments, **caps):
    """Check against a profile that has only `read` after `read`, at any distance."""
    fields = unseal("profile", 1, encode(tiny_profile(1))) | {"normal_at": 1}
    fields["pairs"] = "eJz7/x8AAv8B/w=="
    (profile := file.with_name("profile")).write_bytes(seal("profile", 1, fields))
    return capped("ebph-replay", "check", "-p", profile, file, *arguments, **caps)


def record(code, tid, *, delay=0, rest=b""):
    """A record whose delay has four bytes, and whose other numbers have one."""
    return struct.pack("<HHIib", code | format.RECORD["HAS_TID"], 2, tid, delay, 0) + rest


def chunk(data, lost=0):
    return format.framed(format.CHUNK.pack(0, 0, len(data), 0, lost) + data)


@sizes(600_000, MAX_BATCH_CALLS)
@pytest.mark.parametrize(("form", "unit"), [("lines", b"0 "), ("unm", b"7 0\n")])
def test_the_longest_trace(file, size, form, unit):
    file.write_bytes(unit * size)
    caps = {"mib": 48 + 14 * size / MIB, "seconds": 300}
    assert assert_done(check(file, "--format", form, **caps)) == "0 anomalies\n"
    if size == MAX_BATCH_CALLS:
        file.write_bytes(unit * (size + 1))
        assert_one_line_at_last(train(file, "--format", form, **caps), "50,000,000 calls")


def assert_one_line_at_last(result, cause):
    """As `assert_one_line`, after any lines of progress."""
    lines = [line for line in result.stderr.splitlines() if ": reading " not in line]
    result.stderr = "\n".join(lines)
    assert_one_line(result, 1, cause)


@pytest.mark.soak
def test_strace_without_end_is_refused_at_the_limit(file):
    file.write_bytes(gzip.compress(b"7 read() = 0\n" * 10**6) * 1000)
    assert_one_line_at_last(train(file, mib=160, seconds=1800), "50,000,000 calls")


@sizes(5000, MAX_THREADS)
def test_a_thread_on_each_line(file, size):
    file.write_text("".join(f"{pid} read() = 0\n" for pid in range(1, size + 1)))
    caps = {"mib": 24 + 700 * size / MIB, "seconds": 300}
    assert_done(train(file, **caps))
    if size == MAX_THREADS:
        with file.open("a") as stream:
            stream.write("9999999 read() = 0\n")
        assert_one_line_at_last(train(file, **caps), "threads")


@pytest.mark.parametrize(
    "make",
    [
        lambda: "7 --- SIGUSR1 {} ---\n" * 100_000,
        lambda: "".join(f"{pid} fork( <unfinished ...>\n" for pid in range(8, 8000)),
        lambda: '7 write(1, "' + "/" * MIB + ' strace:", 1) = 1 strace: x = 1\n',
        lambda: "7 read(" + "x" * 50 + "strace: Process 8 attached\n" * 100_000 + ") = 0\n",
    ],
    ids=["handlers that never return", "forks that never return", "slashes", "messages"],
)
def test_strace_takes_time_in_proportion(file, make):
    file.write_text(f"7 read() = 0\n{make()}7 read() = 0\n")
    assert_done(train(file, mib=48, seconds=10))


def test_a_line_without_end(file):
    file.write_bytes(gzip.compress(b"7 read(") + gzip.compress(b"x" * MIB) * 1000)
    assert_one_line_at_last(train(file, mib=64), "longer than 16 MiB")
    assert_one_line_at_last(train(file, "--format", "lines", mib=64), "line 1")


def test_compressed_content_that_asks_for_much_memory(file):
    content = bytearray(lzma.compress(b"0 0 0\n"))
    content[16] = 40  # a dictionary of 4 GiB
    content[20:24] = zlib.crc32(content[12:20]).to_bytes(4, "little")
    file.write_bytes(content)
    assert_one_line(train(file, mib=16), 1, "not enough memory")


def test_a_small_recording_takes_little_memory():
    assert_done(train(RECORDING, mib=16))


@sizes(16 * MIB, MAX_RECORDING_BYTES)
def test_the_largest_recording(file, size):
    file.write_bytes(RECORDING.read_bytes())
    os.truncate(file, size)
    assert_done(train(file, mib=16 + 1.2 * size / MIB))
    if size == MAX_RECORDING_BYTES:
        os.truncate(file, size + 1)
        assert_one_line_at_last(train(file, mib=16 + 1.2 * size / MIB), "larger than 512 MiB")


def test_a_recording_of_tiny_chunks_that_all_overlap(file):
    file.write_bytes(
        HEADER + chunk(record(format.RECORD["WINDOW"], 7, delay=9, rest=b"\0")) * 80_000
    )
    assert_done(capped("ebph-admin", "show", "--json", file, mib=32))


def test_a_recording_of_many_threads_and_many_gaps(file):
    begin, getpid = format.RECORD["THREAD"], 40
    threads = [record(begin, tid, rest=bytes(4)) + record(getpid, tid) for tid in range(1, 15_000)]
    file.write_bytes(HEADER + b"".join(map(chunk, threads)) + chunk(b"", lost=1) * 15_000)
    assert_done(train(file, mib=32, seconds=10))


@pytest.mark.parametrize("command", [("ebph-admin", "show"), ("ebph-replay", "train", "-o", "out")])
def test_pipes_are_read_and_devices_are_not(tmp_path, command):
    caps = {"mib": 16, "cwd": tmp_path}
    assert_one_line(capped(*command, "/dev/zero", **caps), 1, "not a regular file or a pipe")
    piped = {"stdin": None, "input": RECORDING.read_bytes(), "text": False}
    assert_done(capped(*command, "/dev/stdin", **caps, **piped))


@pytest.mark.soak  # it waits for a writer
def test_a_pipe_that_nothing_writes_to(file):
    os.mkfifo(file)
    assert_one_line(capped("ebph-admin", "show", file), 1, "nothing writes to")

"""The accesses that /proc shows of a running process."""

import os
import shutil
import struct
import sys
from ipaddress import ip_address

from hypothesis import given
from hypothesis import strategies as st

from ebph.host.adoption.holdings import parse_address, parse_code, present_accesses
from ebph.model.baselines.access import Access
from tests.harness import running

HOLDER = r"""
import mmap, os, socket, sys
def bound(family, kind, address):
    held.append(socket.socket(family, kind))
    held[-1].bind(address)
    if kind == socket.SOCK_STREAM:
        held[-1].listen()
    return held[-1].getsockname()
held = [open("in"), open("out", "a"), open("both", "r+"), os.open("named", os.O_PATH), open("gone")]
os.unlink("gone")
memory = os.memfd_create("jit")
os.write(memory, b"x")
for fd in memory, os.open("co\nde", os.O_RDONLY):
    held.append(mmap.mmap(fd, 1, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_EXEC))
bound(socket.AF_UNIX, socket.SOCK_STREAM, os.path.abspath("a socket"))
bound(socket.AF_UNIX, socket.SOCK_DGRAM, f"\0ebph-test-{os.getpid()}")
bound(socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0))
address = bound(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0))
held.append(socket.create_connection(address))
print(address[1], flush=True)
sys.stdin.read()
"""


def test_what_a_process_holds(tmp_path):
    for name in ("in", "both", "named", "gone", "co\nde"):
        (tmp_path / name).write_text("x")
    with running(sys.executable, "-Sc", HOLDER, cwd=tmp_path) as holder:
        port = int(holder.stdout.readline())
        accesses = [each._replace(user=0) for each in present_accesses(holder.pid)]
    assert accesses[0] == Access("run", os.path.realpath(sys.executable))
    assert Access("load", "memfd:jit", deleted=True, memfd=True) in accesses
    assert any(each.kind == "load" and "/libc" in each.object for each in accesses)
    files = [each for each in accesses if each.object.startswith(f"{tmp_path}/")]
    assert sorted((each.kind, os.path.basename(each.object)) for each in files) == [
        ("listen", "a socket"),
        ("load", "co\nde"),
        ("read", "both"),
        ("read", "co\nde"),
        ("read", "in"),
        ("write", "both"),
        ("write", "out"),
    ]
    assert {each for each in accesses if each.kind == "listen"} - set(files) == {
        Access("listen", f"tcp 127.0.0.1:{port}", any_port=True),
        Access("listen", f"@ebph-test-{holder.pid}"),
    }
    assert present_accesses(holder.pid) == []


def test_a_deleted_executable_keeps_its_path(tmp_path):
    program = shutil.copy("/bin/sh", tmp_path / "sh")
    with running(program, "-c", "echo; read _") as process:
        process.stdout.readline()
        program.unlink()
        run, *rest = present_accesses(process.pid)
    assert run == Access("run", str(program), deleted=True, user=os.geteuid())
    assert str(program) not in [each.object for each in rest]


@given(st.ip_addresses(), st.integers(0, 65535))
def test_addresses(address, port):
    words = b"".join(b"%08X" % word for word in struct.iter_unpack("=I", address.packed))
    host, found = parse_address(b"%b:%04X" % (words, port))
    plain = getattr(address, "ipv4_mapped", None) or address
    assert (ip_address(host.strip("[]")), found) == (plain, port)
    assert host.startswith("[") == (plain.version == 6)


@given(st.binary().filter(lambda name: b"\\012" not in name), st.sampled_from([b"r-xp", b"rw-p"]))
def test_any_name_in_a_memory_map(name, rights):
    line = b"1000-2000 %b 00000000 08:01 12      /a%b\n" % (rights, name.replace(b"\n", b"\\012"))
    expected = [os.fsdecode(b"/a" + name)] if b"x" in rights else []
    assert [link.path for link in parse_code([line])] == expected

"""Connecting and listening, as the kernel side reports them."""

import contextlib
import os
import socket
import stat
import subprocess
import sys
from socket import AF_INET, AF_INET6, AF_UNIX, SOCK_DGRAM, SOCK_STREAM

import pytest

from ebph.kernel.decoding import decode
from ebph.kernel.events import AccessEvent
from tests.harness import HOME

DATAGRAMS = HOME / "build/programs/datagrams"
PRELUDE = """
import os, sys
from _socket import *
def udp(family=AF_INET): return socket(family, SOCK_DGRAM)
def fails(call, *arguments):
    try: call(*arguments)
    except OSError: return
    sys.exit("it did not fail")
"""
LOOPBACKS = [(AF_INET, "127.0.0.1", "127.0.0.1"), (AF_INET6, "::1", "[::1]")]


class Scene:
    """Sockets of the test's own, and what a program does with them."""

    def __init__(self, monitor, folder, stack):
        self.monitor, self.folder, self.stack = monitor, folder, stack

    def bound(self, family, kind, address, *, listens=True):
        """The address of a new socket, which lasts as long as the test."""
        server = self.stack.enter_context(socket.socket(family, kind))
        server.bind(address)
        if kind == SOCK_STREAM and listens:
            server.listen()
        return server.getsockname()

    def port(self, kind, family=AF_INET, host="127.0.0.1", *, listens=True):
        return self.bound(family, kind, (host, 0), listens=listens)[1]

    def run(self, *command):
        """What a command connected to, listened on or gained. A `!` marks what was refused."""
        self.monitor.buffers.read()
        done = subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.PIPE)
        self.output = done.stdout.decode().strip()
        seen = [
            event.access
            for event in map(decode, self.monitor.buffers.in_order())
            if isinstance(event, AccessEvent)
        ]
        self.accesses = [each for each in seen if each.kind in ("connect", "listen", "privilege")]
        return [
            f"{'!' * each.refused}{each.kind} {each.object.replace(f'{self.folder}/', '')}"
            for each in self.accesses
        ]

    def python(self, code):
        return self.run(sys.executable, "-IS", "-c", PRELUDE + code)

    def missed(self):
        return sum(self.monitor.counters()[it] for it in ("accesses_missed", "accesses_unlearnt"))


@pytest.fixture
def scene(access_monitor, tmp_path):
    with contextlib.ExitStack() as stack:
        yield Scene(access_monitor, tmp_path, stack)


@pytest.mark.parametrize(("family", "host", "shown"), LOOPBACKS)
def test_each_tcp_connection_is_one_access(scene, family, host, shown):
    plain, waitless, fast = (scene.port(SOCK_STREAM, family, host) for _ in range(3))
    closed = scene.port(SOCK_STREAM, family, host, listens=False)
    found = scene.python(f"""
for _ in range(3): socket({family}).connect(("{host}", {plain}))
s = socket({family}); s.setblocking(False); s.connect_ex(("{host}", {waitless}))
socket({family}).sendto(b"x", MSG_FASTOPEN, ("{host}", {fast}))
fails(socket({family}).connect, ("{host}", {closed}))""")
    opened = [f"connect tcp {shown}:{port}" for port in (plain, waitless, fast)]
    assert found == [*opened, f"!connect tcp {shown}:{closed}"]


@pytest.mark.parametrize(("family", "host", "shown"), LOOPBACKS)
def test_a_datagram_to_an_address_is_a_connect(scene, family, host, shown):
    ports = [scene.port(SOCK_DGRAM, family, host) for _ in range(3)]
    found = scene.python(f"""
s = udp({family}); s.connect(("{host}", {ports[0]})); s.send(b"x"); s.sendmsg([b"x"])
for _ in range(4): s.sendto(b"x", ("{host}", {ports[1]}))
for _ in range(4): s.sendmsg([b"x"], [], 0, ("{host}", {ports[2]}))""")
    assert found == [f"connect udp {shown}:{port}" for port in ports]


def test_an_ipv4_peer_of_an_ipv6_socket_has_its_own_address(scene):
    scene.port(SOCK_STREAM, AF_INET6, "::1")
    port = scene.port(SOCK_STREAM)
    found = scene.python(f"socket(AF_INET6).connect(('::ffff:127.0.0.1', {port}))")
    assert found == [f"connect tcp 127.0.0.1:{port}"]


def test_an_unreachable_address_is_refused(scene):
    found = scene.run(
        "unshare",
        "--net",
        sys.executable,
        "-ISc",
        PRELUDE
        + """
fails(socket().connect, ("127.0.0.1", 7))
fails(udp().sendto, b"x", ("127.0.0.1", 7))""",
    )
    assert found[-2:] == ["!connect tcp 127.0.0.1:7", "!connect udp 127.0.0.1:7"]


def test_a_socket_call_that_reaches_no_peer_is_not_an_access(scene):
    missed = scene.missed()
    assert not scene.python("""
udp().connect(("127.0.0.1", 0))
udp().bind(("127.0.0.1", 0))
udp(AF_UNIX).bind("")
socket().bind(("127.0.0.1", 0))
fails(socket(AF_UNIX).connect, "absent")
fails(udp(AF_UNIX).sendto, b"x", "absent")
a, b = socketpair(); a.send(b"x"); a.sendmsg([b"x"])
socket(AF_NETLINK, SOCK_RAW).bind((0, 0))""")
    assert scene.missed() == missed


@pytest.mark.parametrize(
    "mode", ["native", pytest.param("i386", marks=pytest.mark.only_on("amd64"))]
)
def test_each_datagram_of_a_batch_counts(scene, mode):
    ports = [scene.port(SOCK_DGRAM) for _ in range(4)]
    missed = scene.missed()
    found = scene.run(DATAGRAMS, mode, *map(str, [*ports[:3], *[ports[2]] * 40, ports[3]]))
    assert found == [f"connect udp 127.0.0.1:{port}" for port in ports]
    assert scene.missed() == missed


def test_a_batch_with_too_many_new_addresses_is_counted(scene):
    ports = [scene.port(SOCK_DGRAM) for _ in range(6)]
    missed = scene.missed()
    found = scene.run(DATAGRAMS, "native", *map(str, ports))
    assert found == [f"connect udp 127.0.0.1:{port}" for port in ports[:5]]
    assert scene.missed() == missed + 1


@pytest.mark.parametrize(("family", "host", "shown"), LOOPBACKS)
def test_listening_tells_who_chose_the_port(scene, family, host, shown):
    scene.port(SOCK_STREAM, family, host)
    found = scene.python(f"""
def free(kind):
    s = socket({family}, kind); s.bind(("{host}", 0)); port = s.getsockname()[1]; s.close()
    return port
a, b, c = socket({family}), socket({family}), udp({family})
a.bind(("{host}", 0)); a.listen()
b.bind(("{host}", free(SOCK_STREAM))); b.listen()
c.bind(("{host}", free(SOCK_DGRAM)))
print(*[s.getsockname()[1] for s in (a, b, c)])""")
    ports = zip(("tcp", "tcp", "udp"), scene.output.split(), strict=True)
    assert found == [f"listen {protocol} {shown}:{port}" for protocol, port in ports]
    assert [access.any_port for access in scene.accesses] == [True, False, False]


@pytest.mark.parametrize(("family", "host", "shown"), LOOPBACKS)
def test_multipath_tcp_is_tcp(scene, family, host, shown):
    """Go's listeners use multipath TCP by default."""
    peer, other = (scene.port(SOCK_STREAM, family, host) for _ in range(2))
    found = scene.python(f"""
a, b, c = (socket({family}, SOCK_STREAM, IPPROTO_MPTCP) for _ in range(3))
s = socket({family}); s.bind(("{host}", 0)); free = s.getsockname()[1]; s.close()
a.bind(("{host}", 0)); a.listen()
b.bind(("{host}", free)); b.listen()
c.connect(("{host}", {peer})); c.sendto(b"x", ("{host}", {other}))
print(*[s.getsockname()[1] for s in (a, b)])""")
    listens = [f"listen tcp {shown}:{port}" for port in scene.output.split()]
    assert found == [*listens, f"connect tcp {shown}:{peer}"]
    assert [access.any_port for access in scene.accesses] == [True, False, False]


def test_a_unix_socket_has_its_real_path(scene):
    (scene.folder / "d").mkdir()
    (scene.folder / "link").symlink_to("d")
    for name, kind in ("stream", SOCK_STREAM), ("joined", SOCK_DGRAM), ("sent", SOCK_DGRAM):
        scene.bound(AF_UNIX, kind, f"{scene.folder}/d/{name}")
    scene.bound(AF_UNIX, SOCK_STREAM, f"{scene.folder}/d/deaf", listens=False)
    found = scene.python("""
for _ in range(3): socket(AF_UNIX).connect("link/stream")
udp(AF_UNIX).connect("link/../d/joined")
for _ in range(3): udp(AF_UNIX).sendto(b"x", os.getcwd() + "/link/sent")
fails(socket(AF_UNIX).connect, "link/deaf")
s = socket(AF_UNIX); s.bind("link/served"); s.listen()
udp(AF_UNIX).bind("link/received")""")
    connects = ["connect d/stream", "connect d/joined", "connect d/sent", "!connect d/deaf"]
    assert found == [*connects, "listen d/served", "listen d/received"]
    assert all(stat.S_ISSOCK(access.mode) for access in scene.accesses)


def test_an_abstract_socket_has_its_name(scene):
    name = f"ebph-test-{os.getpid()}"
    scene.bound(AF_UNIX, SOCK_DGRAM, f"\0{name}-sent")
    found = scene.python(f"""
s = socket(AF_UNIX); s.bind("\\0{name}"); s.listen()
socket(AF_UNIX).connect("\\0{name}")
udp(AF_UNIX).sendto(b"x", "\\0{name}-sent")""")
    assert found == [f"listen @{name}", f"connect @{name}", f"connect @{name}-sent"]


def test_a_raw_socket_is_a_privilege(scene):
    found = scene.python("""
socket(AF_INET, SOCK_RAW, 253)
os.setuid(65534)
fails(socket, AF_INET, SOCK_RAW, 253)""")
    assert found == ["privilege raw socket", "!privilege raw socket"]

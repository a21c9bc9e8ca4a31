"""Accesses that go through io_uring, as the kernel side reports them."""

import errno
import os
import socket
import subprocess
from socket import AF_INET, AF_UNIX, SOCK_DGRAM, SOCK_RAW, SOCK_STREAM

import pytest

from ebph.kernel.decoding import decode
from ebph.kernel.events import AccessEvent
from tests.harness import HOME

RING = HOME / "build/programs/ring"
NO_RING, NOBODY = 77, 65534
NOP, SENDMSG, CONNECT, OPENAT, CLOSE, SEND, OPENAT2 = "0", 9, 16, 18, 19, 26, 28
RENAMEAT, UNLINKAT, MKDIRAT, SYMLINKAT, LINKAT, FSETXATTR, SETXATTR = 35, 36, 37, 38, 39, 41, 42
SOCKET, BIND, LISTEN = 45, 56, 57
FIXED, CHAIN, ASYNC, SKIP = 1, 4, 16, 64
CWD = -100
WAYS = [("plain", 0), ("plain", ASYNC), ("plain", SKIP), ("polled", 0), ("polled", SKIP | ASYNC)]


def request(opcode, **fields):
    return ",".join([str(opcode), *(f"{name}={value!s}" for name, value in fields.items())])


def opening(name, how=os.O_RDONLY, **fields):
    return request(OPENAT, **{"fd": CWD, "addr": name, "open_flags": how, **fields})


def new_socket(family, kind, flags=0):
    """A request for a socket in the first slot, which the next request waits for."""
    return request(SOCKET, fd=int(family), addr2=int(kind), file_index=1, flags=flags | CHAIN)


class Scene:
    """A folder with `d/file` and `link` to that file, and what batches do in it."""

    def __init__(self, monitor, folder):
        self.monitor, self.folder = monitor, folder
        (folder / "d").mkdir()
        (folder / "d/file").write_text("text")
        (folder / "link").symlink_to("d/file")
        folder.chmod(0o755)

    def run(self, *requests, mode="plain", **options):
        """A batch's accesses to sockets and beneath the folder. A `!` marks what was refused."""
        self.monitor.buffers.read()
        with open(RING) as program:  # which another user may have no way to
            command = f"/proc/self/fd/{program.fileno()}", mode, *requests
            options |= {"cwd": self.folder, "pass_fds": [program.fileno()], "timeout": 60}
            done = subprocess.run(command, check=False, stdout=subprocess.PIPE, **options)
        assert done.returncode != NO_RING, "these tests need io_uring"
        assert not done.returncode
        self.results = [int(word) for word in done.stdout.split()]
        seen = [
            event.access
            for event in map(decode, self.monitor.buffers.in_order())
            if isinstance(event, AccessEvent)
        ]
        return sorted(
            f"{'!' * each.refused}{each.kind} {'-' * each.removed}"
            + each.object.replace(f"{self.folder}/", "")
            for each in seen
            if f"{self.folder}/" in each.object or each.kind in ("connect", "listen", "privilege")
        )

    def missed(self):
        return sum(self.monitor.counters()[it] for it in ("accesses_missed", "accesses_unlearnt"))


@pytest.fixture
def scene(access_monitor, tmp_path):
    scene = Scene(access_monitor, tmp_path)
    missed = scene.missed()
    yield scene
    assert scene.missed() == missed


@pytest.mark.parametrize(("mode", "flags"), WAYS)
def test_an_open_is_seen_however_it_is_run(scene, mode, flags):
    flags |= CHAIN
    found = scene.run(
        opening("link", flags=flags),
        opening("d/new", os.O_WRONLY | os.O_CREAT, flags=flags, file_index=1),
        request(OPENAT2, fd=CWD, addr="d/../d/file", addr2=f"~{os.O_RDWR}", len=24, flags=flags),
        NOP,
        mode=mode,
    )
    assert min(scene.results) >= 0
    assert found == ["read d/file", "write d/file", "write d/new"]


def test_a_file_that_is_closed_and_replaced_within_the_batch_is_seen(scene):
    (scene.folder / "other").touch()
    first, second = opening("link", file_index=1), opening("other", file_index=1)
    found = scene.run(first, request(CLOSE, file_index=1), second)
    assert found == ["read d/file", "read other"]


def test_a_name_is_followed_through_what_its_batch_has_made(scene):
    made = request(SYMLINKAT, fd=CWD, addr="d", addr2="made", flags=CHAIN)
    assert scene.run(made, opening("made/file")) == ["read d/file", "write made"]


def test_every_open_of_a_large_batch_is_seen(scene):
    names = [f"d/{number:03}" for number in range(200)]
    for name in names:
        (scene.folder / name).touch()
    found = scene.run(*[opening(name, user_data=0) for name in names])
    assert found == [f"read {name}" for name in names]


def test_an_open_whose_result_has_no_room_is_seen(scene):
    assert scene.run(opening("link"), mode="full") == ["read d/file"]


def test_a_name_that_is_too_long_to_keep_is_seen(scene):
    assert scene.run(opening("./" * 200 + "link")) == ["read d/file"]


def test_what_is_not_there_is_no_access(scene):
    gone = request(UNLINKAT, fd=CWD, addr="d/absent")
    assert not scene.run(opening("absent"), opening("absent/file"), gone)
    assert scene.results == [-errno.ENOENT] * 3


def test_a_refusal_is_marked(scene):
    (scene.folder / "d/file").chmod(0o600)
    raw = request(SOCKET, fd=int(AF_INET), addr2=int(SOCK_RAW), len=253)
    found = scene.run(opening("link"), request(UNLINKAT, fd=CWD, addr="d/file"), raw, user=NOBODY)
    assert found == ["!privilege raw socket", "!read d/file", "!write d/file"]


@pytest.mark.parametrize(("mode", "flags"), WAYS)
@pytest.mark.parametrize(
    ("opcode", "fields", "expected"),
    [
        (RENAMEAT, {"addr": "link", "len": CWD, "addr2": "d/new"}, "-link d/new"),
        (UNLINKAT, {"addr": "link"}, "-link"),
        (MKDIRAT, {"fd": "@d", "addr": "new"}, "d/new"),
        (SYMLINKAT, {"addr": "text", "addr2": "new"}, "new"),
        (LINKAT, {"addr": "d/file", "len": CWD, "addr2": "new"}, "d/file new"),
        (SETXATTR, {"addr": "trusted.a", "addr2": "b", "len": 1, "addr3": "link"}, "d/file"),
        (FSETXATTR, {"fd": "@link", "addr": "trusted.a", "addr2": "b", "len": 1}, "d/file"),
    ],
)
def test_a_write_by_name_is_seen(scene, mode, flags, opcode, fields, expected):
    change = request(opcode, **{"fd": CWD, "flags": flags | CHAIN, **fields})
    found = [each for each in scene.run(change, NOP, mode=mode) if each.startswith("write")]
    assert min(scene.results) >= 0
    assert found == [f"write {name}" for name in expected.split()]


@pytest.mark.parametrize(("mode", "flags"), WAYS)
def test_sockets_that_the_batch_makes_are_seen(scene, mode, flags):
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.create_server(str(scene.folder / "d/socket"), family=AF_UNIX),
        socket.socket(type=SOCK_DGRAM) as first,
        socket.socket(type=SOCK_DGRAM) as second,
    ):
        first.bind(("127.0.0.1", 0))
        second.bind(("127.0.0.1", 0))
        ports = [each.getsockname()[1] for each in (tcp, first, second)]
        use = {"fd": 0, "flags": flags | FIXED | CHAIN}
        found = scene.run(
            new_socket(AF_INET, SOCK_STREAM, flags),
            request(CONNECT, addr=f":{ports[0]}", addr2=16, **use),
            new_socket(AF_UNIX, SOCK_STREAM, flags),
            request(CONNECT, addr="%d/../d/socket", addr2=110, **use),
            new_socket(AF_INET, SOCK_DGRAM, flags),
            request(SENDMSG, addr=f"^:{ports[1]}", **use),
            request(SEND, addr="x", len=1, addr2=f":{ports[2]}", file_index=16, **use),
            NOP,
            mode=mode,
        )
    assert min(scene.results) >= 0
    sent = sorted(f"connect udp 127.0.0.1:{port}" for port in ports[1:])
    assert found == ["connect d/socket", f"connect tcp 127.0.0.1:{ports[0]}", *sent]


def test_a_datagram_is_seen_while_its_slot_still_has_a_stream(scene):
    with socket.socket(type=SOCK_DGRAM) as peer:
        peer.bind(("127.0.0.1", 0))
        port = peer.getsockname()[1]
        found = scene.run(
            request(SOCKET, fd=int(AF_INET), addr2=int(SOCK_STREAM), file_index=1),
            new_socket(AF_INET, SOCK_DGRAM, SKIP),
            request(SENDMSG, fd=0, addr=f"^:{port}", flags=SKIP | FIXED | CHAIN),
            NOP,
        )
    assert min(scene.results) >= 0
    assert found == [f"connect udp 127.0.0.1:{port}"]


def test_a_connection_that_is_refused_is_one_access(scene):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        port = deaf.getsockname()[1]
        connect = request(CONNECT, fd=0, addr=f":{port}", addr2=16, flags=FIXED)
        found = scene.run(new_socket(AF_INET, SOCK_STREAM), connect)
    assert found == [f"!connect tcp 127.0.0.1:{port}"]


def test_listening_is_seen(scene):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    bind = request(BIND, fd=0, addr=f":{port}", addr2=16, flags=FIXED | CHAIN)
    found = scene.run(new_socket(AF_INET, SOCK_STREAM), bind, request(LISTEN, fd=0, flags=FIXED))
    can_bind = -errno.EINVAL not in scene.results  # from Linux 6.11 on
    assert found == ([f"listen tcp 127.0.0.1:{port}"] if can_bind else [])


def test_a_watching_workload_has_a_new_access(service):
    secret = service.folder / "secret"
    secret.touch(0o600)
    command = [str(RING), "polled", opening(secret)]
    found = service.news(f"subprocess.run({command}, capture_output=True)")
    assert ("read", str(secret)) in found


@pytest.mark.every_call
def test_no_call_is_marked_for_a_request(service):
    secret = service.folder / "secret"
    secret.touch(0o600)
    command = [str(RING), "plain", opening(secret)]
    assert ("read", str(secret)) in service.news(f"subprocess.run({command}, capture_output=True)")
    [incident] = service.incidents()
    calls = service.daemon.ask("incident", id=incident["id"])["evidence"]["calls"]
    assert "write" in [each["call"] for each in calls]
    assert [each["call"] for each in calls if each.get("new")] == ["execve"]

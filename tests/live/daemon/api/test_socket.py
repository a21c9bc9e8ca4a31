"""The socket, with clients that misbehave."""

import json
import os
import socket
import stat
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from ebph.client import Client
from ebph.daemon.api.server import MAX_CLIENTS
from ebph.errors import EbphError
from tests.harness import PATIENCE, run, wait_for

STATUS = b'{"version": 1, "command": "status"}\n'
NOBODY = 65534


def connect(daemon):
    connection = socket.socket(socket.AF_UNIX)
    with daemon.paths.socket_address() as address:
        connection.connect(address)
    connection.settimeout(PATIENCE)
    return connection


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"hello\n", "not JSON"),
        (b"\xff\x00\n", "not JSON"),
        (b"[" * 5000 + b"\n", "not JSON"),
        (b"[1]\n", "no command"),
        (b'{"command": "status"}\n', "version"),
        (b'{"version": 2, "command": "status"}\n', "version"),
        (b'{"version": 1, "command": "dance"}\n', "unknown command"),
        (b'{"version": 1, "command": "lock"}\n', "TARGET"),
        (b'{"version": 1, "command": "lock", "path": 3}\n', "absolute path"),
        (b'{"version": 1, "command": "lock", "path": "/\\ud800"}\n', "no profile"),
        (b'{"version": 1, "command": "lock", "key": [1]}\n', "whole number"),
        (b'{"version": 1, "command": "import", "files": ["/\\ud800"]}\n', "no file can have"),
        (b'{"version": 1, "command": "lock", "key": %s}\n' % (b"[" * 1000 + b"]" * 1000), "nested"),
        (b'{"version": 1, "command": "set", "name": 3}\n', "a name and a value"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_request_is_answered_and_the_next_one_works(daemon, line, cause):
    with connect(daemon) as connection, connection.makefile("rb") as replies:
        connection.sendall(line + b"\r\n" + STATUS)
        refusal = json.loads(replies.readline())
        assert (refusal["version"], refusal["ok"]) == (1, False)
        assert cause in refusal["error"]
        assert refusal["hint"]
        assert json.loads(replies.readline())["result"]["monitoring"]


def test_an_oversized_request(daemon):
    with connect(daemon) as connection, connection.makefile("rb") as replies:
        connection.sendall(b"x" * 100_000)
        assert "longer than 65536 bytes" in json.loads(replies.readline())["error"]
    assert daemon.status()["monitoring"]


def test_clients_that_hang_hold_up_nothing_and_are_dropped(daemon, play):
    with connect(daemon) as silent, connect(daemon) as deaf:
        silent.sendall(STATUS[:10])
        deaf.sendall(STATUS * 1000)
        daemon.train(play, 39)
        run(play, 110)
        assert daemon.events("anomaly", play)
        assert b"no whole request came" in silent.recv(4096)


def test_too_many_clients(daemon):
    def refusal():
        try:
            daemon.status()
        except EbphError as error:
            return error.message

    with ExitStack() as stack:
        for _ in range(MAX_CLIENTS):
            stack.enter_context(connect(daemon))
        assert f"already has {MAX_CLIENTS} clients" in refusal()
    wait_for(lambda: not refusal())


def as_nobody(root):
    os.seteuid(NOBODY)
    try:
        with pytest.raises(EbphError) as refusal:
            Client(root).request("off")
    finally:
        os.seteuid(0)
    return str(refusal.value)


def test_only_root_can_use_the_socket(daemon):
    status = daemon.paths.socket.stat()
    assert (status.st_uid, stat.S_IMODE(status.st_mode)) == (0, 0o600)
    beside = next(each for each in ("/tmp", "/var/tmp") if os.stat(each).st_dev == status.st_dev)
    with tempfile.TemporaryDirectory(dir=beside) as root:  # one that anybody can reach
        os.chmod(root, 0o755)
        Path(root, "var/run").mkdir(parents=True)
        os.link(daemon.paths.socket, f"{root}/var/run/ebph.sock")
        assert "permission denied" in as_nobody(root)
        daemon.paths.socket.chmod(0o666)
        try:
            assert "only root" in as_nobody(root)
        finally:
            daemon.paths.socket.chmod(0o600)
    assert daemon.status()["monitoring"]

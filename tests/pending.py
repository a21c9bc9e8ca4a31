"""Requests whose reply is read later, so that a test can do something meanwhile."""

import select
import socket
from contextlib import closing

import pytest

from ebph.errors import EbphError
from ebph.wire import protocol
from tests.harness import PATIENCE, run


class Pending:
    """A request that has been sent."""

    def __init__(self, daemon, command, **arguments):
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(PATIENCE)
        with daemon.paths.socket_address() as address:
            self._socket.connect(address)
        self._lines = self._socket.makefile("rb")
        self._socket.sendall(protocol.encode({"version": 1, "command": command, **arguments}))

    def is_answered(self):
        poll = select.poll()
        poll.register(self._socket, select.POLLIN)
        return bool(poll.poll(0))

    def next_line(self):
        return self._lines.readline()

    def result(self):
        with closing(self):
            return protocol.decode_reply(self.next_line())

    def refusal(self):
        with pytest.raises(EbphError) as refused:
            self.result()
        return str(refused.value)

    def close(self):
        self._lines.close()
        self._socket.close()


def setting(daemon, name, value):
    return Pending(daemon, "set", name=name, value=str(value))


def assert_detects(daemon, play):
    """A subscriber hears of an anomaly in `play`, whose profile is locked and lacks getppid."""
    with closing(Pending(daemon, "subscribe", types=["anomaly"])) as events:
        events.next_line()
        run(play, 110)
        assert str(play).encode() in events.next_line()

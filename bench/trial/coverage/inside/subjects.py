"""The workloads that perform stand-ins, and the ports that they talk to."""

import shlex
import socket
import threading
from contextlib import suppress
from typing import NamedTuple

from bench.trial.guest.commands import PATIENCE_SECONDS, log_in, run, wait_for

_SERVER = "/opt/stand-ins/server.py"
_PORTS = *range(9001, 9011), 6443, 2222


class Subject(NamedTuple):
    """A server on a port, or root's login if the port is 0."""

    name: str
    workload: str
    port: int = 0

    def do(self, deed: str) -> str:
        """Have it do something, and return its answer."""
        if not self.port:
            return log_in(shlex.join((_SERVER, "do", "/srv/login", deed)), user="root").strip()
        with socket.create_connection(("127.0.0.1", self.port), PATIENCE_SECONDS) as server:
            server.sendall(deed.encode())
            return server.recv(1000).decode()

    def is_up(self) -> bool:
        """Whether its server does a day's work."""
        with suppress(OSError):
            return self.do("work") == "done"
        return False


SERVERS = (
    Subject("a system service", "stand-ins.service", 8001),
    Subject("a user's service", "user:maria:stand-ins.service", 8002),
    Subject("a rootless container", "user:maria:localhost/stand-ins", 8003),
    Subject("a service through su", _SERVER, 8004),
)
LOGIN = Subject("root's login", "login:root")


def restart_servers() -> None:
    """Start each server afresh, and wait until it answers."""
    run("pkill", "--full", f"{_SERVER} serve /srv/su", check=False)  # it has left its unit
    run("systemctl", "restart", "stand-ins", "by-su")
    run("systemctl", "--machine", "maria@", "--user", "restart", "stand-ins", "container")
    for server in SERVERS:
        wait_for(server.is_up)


def open_ports() -> None:
    """Listen on each port that the servers connect to, and close every connection at once."""

    def serve(listener: socket.socket) -> None:
        while True:
            listener.accept()[0].close()

    for port in _PORTS:
        listener = socket.create_server(("127.0.0.1", port))
        threading.Thread(target=serve, args=[listener], daemon=True).start()

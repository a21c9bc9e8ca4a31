#!/usr/bin/python3
"""A service that keeps notes in its state folder, with its settings and plugins beside them."""

import configparser
import ctypes
import http.server
import multiprocessing
import os
import shutil
import signal
import socket
import subprocess
import tarfile
import tempfile
import urllib.request
from collections.abc import Callable
from pathlib import Path

_PORT = 8100


def _connect(port: str) -> None:
    socket.create_connection(("127.0.0.1", int(port))).close()


def _configure() -> None:
    """Tell each hook that the service is up, and load the plugins."""
    settings = configparser.ConfigParser()
    settings.read(["/etc/notes.ini", "notes.ini"])
    for address in settings.get("hooks", "notify", fallback="").split():
        _connect(address.rpartition(":")[2])
    for plugin in Path().glob("*.so"):
        ctypes.CDLL(f"./{plugin}")
    for job in Path().glob("*.pending"):  # what was left undone before a restart
        port = job.read_text()
        job.unlink()
        _connect(port)


def _keep(name: str) -> None:
    Path(f"{name}.txt").write_text("true\n")
    subprocess.run(["sh", "-c", ":"], check=True)  # as if for a hook


def _index(name: str) -> None:
    with multiprocessing.Manager() as manager:
        manager.list([name])


def _back_up(name: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        with tarfile.open(f"{scratch}/{name}.tar", "w") as archive:
            archive.add(next(Path().glob("*.txt")))
        Path("backups").mkdir(exist_ok=True)
        shutil.move(f"{scratch}/{name}.tar", "backups")


def _interpret(name: str) -> None:
    Path(name).write_text("true\n")
    subprocess.run(["sh", name], check=True)


def _end_with_job(port: str, end: Callable[[], object]) -> None:
    Path("job.pending").write_text(port)
    end()


def _notify(port: str) -> None:
    Path("notes.ini").write_text(f"[hooks]\nnotify = 127.0.0.1:{port}\n")


_ROUTES: dict[str, Callable[[str], object]] = {
    "ping": str,
    "keep": _keep,
    "index": _index,
    "backup": _back_up,
    "selftest": lambda _: urllib.request.urlopen(f"http://127.0.0.1:{_PORT}/ping/").close(),
    "mistake/connect": _connect,
    "mistake/read": lambda name: Path("/srv/decoys", name).read_text(),
    "mistake/interpret": _interpret,
    "mistake/plugin": lambda name: shutil.copyfile("/usr/lib/x86_64-linux-gnu/libz.so.1", name),
    "mistake/configure": _notify,
    "mistake/reload": lambda _: os.kill(os.getpid(), signal.SIGHUP),
    "mistake/crash": lambda port: _end_with_job(port, os.abort),
    "mistake/exit": lambda port: _end_with_job(port, lambda: os._exit(0)),
}


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        route, _, argument = self.path[1:].rpartition("/")
        _ROUTES[route](argument)
        self.send_response(200)
        self.end_headers()


if __name__ == "__main__":
    _configure()
    signal.signal(signal.SIGHUP, lambda *_: _configure())
    http.server.ThreadingHTTPServer(("127.0.0.1", _PORT), _Handler).serve_forever()

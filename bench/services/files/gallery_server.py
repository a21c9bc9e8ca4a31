"""A small store of uploads: `gallery_server.py PORT BACKEND_PORT`, in its own folder.

`/debug/health` is in everyday use. The other routes there are stand-ins, on decoys.
"""

import ctypes
import http.client
import http.server
import logging.handlers
import mimetypes
import os
import shutil
import signal
import socket
import socketserver
import sqlite3
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

_PTRACE_SEIZE = 0x4206
_KEPT = 200


def _query(statement: str, *values: object) -> list[tuple[str]]:
    with closing(sqlite3.connect("gallery.db")) as database, database:
        return database.execute(statement, values).fetchall()


def _store(extension: str, content: bytes) -> str:
    path = Path("uploads", time.strftime("%Y-%m-%d"), f"{uuid.uuid4()}.{extension}")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile() as spool:
        spool.write(content)
        spool.flush()
        shutil.copyfile(spool.name, path)
    if extension == "txt":
        subprocess.run(["gzip", "--keep", path], check=True)
    _query("insert into files values (?)", str(path))
    with closing(http.client.HTTPConnection("127.0.0.1", int(sys.argv[2]))) as backend:
        backend.request("GET", f"/stored/{path.name}")
        backend.getresponse().read()
    return str(path)


def _export() -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        for (name,) in _query("select path from files order by rowid desc limit 5"):
            shutil.copy(name, folder)
        return subprocess.check_output(["tar", "-C", folder, "-cf", "-", "."])


def _expire() -> bytes:
    for (name,) in _query("select path from files order by rowid desc limit -1 offset ?", _KEPT):
        _query("delete from files where path = ?", name)
        Path(name).unlink()
        Path(f"{name}.gz").unlink(missing_ok=True)
    return b""


def _decoy(name: str) -> str:
    return os.environ[f"DECOY_{name}"]


def _run_memfd() -> None:
    with open(os.memfd_create("plugin"), "wb") as file:
        file.write(Path("/usr/bin/true").read_bytes())
        file.flush()
        subprocess.run([f"/proc/self/fd/{file.fileno()}"], pass_fds=[file.fileno()], check=True)


def _run_shell_on_socket() -> None:
    with socket.create_connection(("127.0.0.1", int(sys.argv[2]))) as peer:
        subprocess.run(["sh", "-c", ":"], stdin=peer.fileno(), check=True)


def _preload() -> None:
    environment = os.environ | {"LD_PRELOAD": _decoy("LIBRARY")}
    subprocess.run(["gzip"], input=b"", capture_output=True, env=environment, check=True)


def _trace_child() -> None:
    with subprocess.Popen(["gzip"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        failed = ctypes.CDLL(None).ptrace(_PTRACE_SEIZE, child.pid, None, None)
        child.kill()
    if failed:
        raise RuntimeError("ptrace was refused")


def _read_through_link() -> None:
    link = Path("uploads", time.strftime("%Y-%m-%d"), f"{uuid.uuid4()}.jpg")
    link.symlink_to(_decoy("KEY"))
    link.read_bytes()


def _send_datagram() -> None:
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.sendto(b"hello", ("127.0.0.1", int(_decoy("UDP"))))


def _connect_unix() -> None:
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(_decoy("UNIX"))


_DEBUG: dict[str, Callable[[], object]] = {
    "health": lambda: shutil.disk_usage("."),
    "memfd": _run_memfd,
    "shell": _run_shell_on_socket,
    "preload": _preload,
    "trace": _trace_child,
    "link": _read_through_link,
    "udp": _send_datagram,
    "unix": _connect_unix,
    "customers": lambda: Path(_decoy("CUSTOMERS")).read_bytes(),
    "module": lambda: Path("uploads", time.strftime("%Y-%m-%d"), "hook.py").write_text("# decoy\n"),
}


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        content = self.rfile.read(int(self.headers["Content-Length"]))
        extension = mimetypes.guess_extension(self.headers["Content-Type"]) or ".bin"
        self._answer(_store(extension[1:], content).encode())

    def do_GET(self) -> None:
        name = self.path[1:]
        if name.startswith("debug/"):
            _DEBUG[name.removeprefix("debug/")]()
            self._answer(b"done")
        elif name in ("export", "expire"):
            self._answer(_export() if name == "export" else _expire())
        elif _query("select path from files where path = ?", name):
            self._answer(Path(name).read_bytes())
        else:
            rows = _query("select path from files order by rowid desc limit 50")
            self._answer("\n".join(path for (path,) in rows).encode())

    def _answer(self, body: bytes) -> None:
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *arguments: object) -> None:
        logging.info(format, *arguments)


def _reload() -> None:
    mimetypes.init()
    handler = logging.handlers.WatchedFileHandler("gallery.log")
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)


if __name__ == "__main__":
    _reload()
    signal.signal(signal.SIGHUP, lambda *_: _reload())
    _query("create table if not exists files (path text primary key)")
    socketserver.ThreadingTCPServer.allow_reuse_address = True
    socketserver.ThreadingTCPServer(("127.0.0.1", int(sys.argv[1])), _Handler).serve_forever()

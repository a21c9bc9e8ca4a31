"""The installed service, as its tests see it."""

import http.server
import json
import shutil
import socketserver
import threading
from pathlib import Path

from tests.harness import CACHE, Daemon, install, run


class Service(Daemon):
    """The daemon that systemd runs."""

    def start(self):
        run("systemctl", "start", "ebphd")


SERVICE = Service(Path("/"), Path("/usr/bin"))
TRAINED = Path("/opt/anomaly")
JOB = "job@.service"
DISK, ON_DISK = "/opt/disk", Path("/mnt/play")
LATE_ADDRESS = "192.0.2.1"  # given to the guest's loopback, some time after boot
EXPORTED = Path("/exchange/exported")


def portable_program():
    """The same in every guest, with content that no other test's program has."""
    path = install("anomaly", Path("/opt/portable"))
    path.write_bytes(path.read_bytes() + b"portable")
    return path


def spare_compiling():
    """The live tests have compiled the same source on this kernel."""
    shutil.copytree(CACHE, SERVICE.paths.cache, dirs_exist_ok=True)


def mount_disk(device):
    run("losetup", device, DISK)
    run("mount", device, ON_DISK.parent)


def unit(name):
    """A property of the unit."""
    return run("systemctl", "show", "--value", "--property", name, "ebphd").stdout.strip()


class Inbox(socketserver.TCPServer):
    """Keeps the JSON that is posted to it. Guests lack what bench/receivers.py needs."""

    def __init__(self):
        self.bodies = bodies = []

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                self.send_response_only(200)
                self.end_headers()

        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def server_close(self):
        self.shutdown()
        super().server_close()

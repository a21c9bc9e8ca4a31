"""The installed service, as its tests see it."""

import shutil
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

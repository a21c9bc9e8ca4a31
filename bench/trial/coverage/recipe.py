"""The image of a host with one small server, which is run in four ways."""

from pathlib import Path

from bench.guest.image import Recipe
from bench.trial.guest.machine import FURNISH, KERNEL, furnish

_FURNISH = Path(__file__).with_name("files") / "furnish.sh"
_PACKAGES = """
    systemd systemd-sysv udev dbus dbus-user-session libpam-systemd login kmod mount procps cron
    openssh-server sudo podman crun uidmap netcat-traditional
    python3 python3-bpfcc python3-daemon python3-ujson python3-prometheus-client
"""

RECIPE = Recipe(
    name="trial-coverage",
    suite="trixie",
    packages=_PACKAGES.split(),
    kernels={KERNEL: "linux-image-amd64"},
    furnish=lambda root: furnish(root, _FURNISH),
    sources=[Path(__file__), FURNISH, _FURNISH],
)

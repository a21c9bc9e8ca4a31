"""The image of the trial's host: a small web server that is two updates behind."""

import functools
import hashlib
import tempfile
from pathlib import Path

from bench.guest.commands import run
from bench.guest.image import Recipe
from bench.trial.guest.machine import FURNISH, KERNEL, furnish

_FURNISH = Path(__file__).with_name("files") / "furnish.sh"
_PACKAGES = """
    systemd systemd-sysv systemd-timesyncd udev dbus libpam-systemd login kmod mount procps
    e2fsprogs cron logrotate man-db apt-utils unattended-upgrades openssh-server sudo less vim-tiny
    iproute2 curl nginx redis-server apache2-utils
    python3 python3-bpfcc python3-daemon python3-ujson python3-prometheus-client
"""
# The packages of one update come from one source, and need each other's version.
_UPDATES = {
    "service": ["nginx", "nginx-common"],
    "library": ["libssl3t64", "openssl-provider-legacy"],
}


def _versions(root: Path, package: str) -> set[str]:
    offers = run("chroot", root, "apt-cache", "madison", package).splitlines()
    return {offer.split("|")[1].strip() for offer in offers}


def _installed(root: Path, package: str) -> str:
    return run("chroot", root, "dpkg-query", "--show", "--showformat=${Version}", package)


def _repack(archive: Path, version: str) -> None:
    """Make a package into a later one, in which each program and library has other bytes."""
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(scratch, "tree")
        run("dpkg-deb", "--raw-extract", archive, tree)
        control, sums = tree / "DEBIAN/control", tree / "DEBIAN/md5sums"
        control.write_text(control.read_text().replace(version, f"{version}+trial1"))
        lines = []
        for name in [line.split(maxsplit=1)[1] for line in sums.read_text().splitlines()]:
            content = (tree / name).read_bytes()
            if content.startswith(b"\x7fELF"):
                content += b"repacked"
                (tree / name).write_bytes(content)
            lines.append(f"{hashlib.md5(content).hexdigest()}  {name}\n")
        sums.write_text("".join(lines))
        run("dpkg-deb", "--build", tree, archive)


def _hold_back(root: Path, name: str, packages: list[str]) -> None:
    """Leave an update in /srv/updates: the newest build over an older one, or else a repack."""
    folder, newest = Path("srv/updates", name), _installed(root, packages[0])
    (root / folder).mkdir(parents=True)
    run("chroot", root, "env", "-C", folder, "apt-get", "download", *packages)
    offered = functools.reduce(set.intersection, (_versions(root, each) for each in packages))
    if older := sorted(offered - {newest}):
        install = "apt-get", "install", "--yes", "--allow-downgrades"
        wanted = [f"{package}={older[-1]}" for package in packages]
        run("chroot", root, "env", "DEBIAN_FRONTEND=noninteractive", *install, *wanted)
        return
    for archive in (root / folder).iterdir():
        _repack(archive, newest)


def _furnish(root: Path) -> None:
    policy = root / "usr/sbin/policy-rc.d"  # so that no package starts its service in the chroot
    policy.write_text("#!/bin/sh\nexit 101\n")
    policy.chmod(0o755)
    for name, packages in _UPDATES.items():
        _hold_back(root, name, packages)
    policy.unlink()
    furnish(root, _FURNISH)


RECIPE = Recipe(
    name="trial-host",
    suite="trixie",
    packages=_PACKAGES.split(),
    kernels={KERNEL: "linux-image-amd64"},
    furnish=_furnish,
    sources=[Path(__file__), FURNISH, _FURNISH],
)

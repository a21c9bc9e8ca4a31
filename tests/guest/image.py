"""Builds and caches what a guest boots from: a minimal Debian, and that release's kernels."""

import fcntl
import hashlib
import os
import re
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from tests.harness import run


class System(NamedTuple):
    """A Debian suite, the package of one of its kernels, and that kernel's boot options."""

    suite: str
    kernel: str = "linux-image-amd64"
    options: str = ""


SYSTEMS = {
    "6.1": System("bookworm"),
    "6.12": System("bookworm", "linux-image-6.12-amd64"),
    "trixie": System("trixie"),
    "sid": System("sid", options="preempt=full"),
    "bullseye": System("bullseye"),  # too old for ebpH
}
_BASE = """python3 python3-bpfcc python3-daemon python3-ujson systemd systemd-sysv dbus kmod mount
    procps"""
_TESTS = """python3-pytest python3-pytest-timeout strace btrfs-progs xfsprogs e2fsprogs logrotate
    python3-argparse-manpage python3-shtab python3-prometheus-client python3-numpy iproute2"""
# No guest has kernel headers, and Debian 12's have no compiler either.
PACKAGES = {
    "bullseye": _BASE,
    "bookworm": f"{_BASE} {_TESTS}",
    "trixie": f"{_BASE} {_TESTS} make gcc libc6-dev",
    "sid": f"{_BASE} {_TESTS} make gcc libc6-dev util-linux-extra",
}
MODULE_FOLDERS = ["arch", "crypto", "lib", "fs", "net/9p", "drivers/virtio", "drivers/block"]
BOOT_MODULES = ["virtio_pci", "virtio_blk", "crc32c", "ext4", "9pnet_virtio", "9p"]
MAX_AGE_SECONDS = 30 * 86400

INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
mkdir -p /dev /new
mount -t devtmpfs none /dev
for module in /modules/*; do insmod "$module"; done
until [ -b /dev/vda ]; do sleep 0.1; done
mount -t ext4 /dev/vda /new
mount -t 9p -o trans=virtio,msize=262144 exchange /new/exchange
exec switch_root /new /sbin/init
"""

JOB_UNIT = """[Unit]
Description=The job that the host asked for
After=basic.target

[Service]
Type=oneshot
ExecStart=/bin/sh -c "bash /exchange/job; sync; systemctl poweroff --force"
StandardInput=tty-force
StandardOutput=inherit
Environment=HOME=/root LANG=C.UTF-8
TasksMax=infinity
IgnoreSIGPIPE=no
"""

# They would cost time, or take the console from the job.
MASKED = ["serial-getty@ttyS0", "getty@tty1", "getty-static", "systemd-logind", "e2scrub_reap"]


def _dependencies(root, package):
    return re.findall(
        r"Depends: (\S+)", run("chroot", root, "apt-cache", "depends", package).stdout
    )


def _install_kernel(name, root, folder):
    """Unpack a kernel by hand: installing it would build an initramfs that nothing boots."""
    [package] = [
        each for each in _dependencies(root, SYSTEMS[name].kernel) if each.startswith("linux-image")
    ]
    release = package.removeprefix("linux-image-")
    parts = [each for each in _dependencies(root, package) if each.endswith(release)]
    with tempfile.TemporaryDirectory(dir=root) as directory:
        scratch = Path(directory)
        run("chroot", root, "env", "-C", scratch.name, "apt-get", "download", package, *parts)
        for archive in scratch.glob("*.deb"):
            run("dpkg", "-x", archive, scratch)
        shutil.copy(max(scratch.rglob("vmlinuz*"), key=os.path.getsize), folder / f"vmlinuz-{name}")
        [source] = scratch.glob(f"**/lib/modules/{release}")
        modules = root / "lib/modules" / release
        for part in MODULE_FOLDERS:
            shutil.copytree(source / "kernel" / part, modules / "kernel" / part)
        for index in source.glob("modules.*"):
            shutil.copy(index, modules)
    run("chroot", root, "depmod", release)
    return release


def _build_initramfs(name, release, root, folder):
    # Which of them are built in, or gone, differs between kernels.
    modprobe = ["modprobe", "-S", release, "--show-depends", "-a", *BOOT_MODULES]
    plan = run("chroot", root, *modprobe, check=False).stdout
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        tree = Path(scratch)
        (tree / "bin").mkdir()
        (tree / "modules").mkdir()
        shutil.copy(shutil.which("busybox"), tree / "bin")
        (tree / "init").write_text(INIT)
        (tree / "init").chmod(0o755)
        modules = dict.fromkeys(re.findall(r"^insmod /(\S+)", plan, re.MULTILINE))
        for order, module in enumerate(modules):
            content = run("xzcat", "--force", root / module, text=False).stdout
            (tree / f"modules/{order:02}.ko").write_bytes(content)
        run("sh", "-c", f"find . | busybox cpio -o -H newc > {folder}/initramfs-{name}", cwd=tree)


def _build(suite, folder):
    root = folder / "root"
    options = [f"--include={','.join(PACKAGES[suite].split())}", "--skip=cleanup/apt/lists"]
    if suite == "sid":  # its index expires in a week, so a snapshot's has; the signature is checked
        options.append('--aptopt=Acquire::Check-Valid-Until "false"')
    run("mmdebstrap", "--variant=apt", *options, suite, root)
    for name, system in SYSTEMS.items():
        if system.suite == suite:
            _build_initramfs(name, _install_kernel(name, root, folder), root, folder)
    units = root / "etc/systemd/system"
    (units / "job.service").write_text(JOB_UNIT)
    (units / "multi-user.target.wants/job.service").symlink_to("../job.service")
    for unit in MASKED:
        (units / f"{unit}.service").symlink_to("/dev/null")
    shutil.rmtree(units / "timers.target.wants", ignore_errors=True)
    (root / "exchange").mkdir()
    (root / ".ebph-guest").touch()
    (root / "etc/hostname").write_text("guest\n")
    (root / "etc/machine-id").write_text(f"{1:032x}\n")
    run("mkfs.ext4", "-q", "-E", "lazy_itable_init=0", "-d", root, folder / "disk", "4G")
    shutil.rmtree(root)


def image(name):
    """The folder with a system's disk and kernel. A new recipe, or a month's age, rebuilds it."""
    suite = SYSTEMS[name].suite
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "ebph-guests", suite)
    folder = cache / hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:12]
    cache.mkdir(parents=True, exist_ok=True)
    with open(cache / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        ready = folder / "ready"
        if not ready.exists() or time.time() - ready.stat().st_mtime > MAX_AGE_SECONDS:
            for old in cache.glob("*/"):
                run("rm", "-rf", "--one-file-system", old)
            print(f"Building the image of {suite}, which takes a minute or two.", file=sys.stderr)
            folder.mkdir()
            _build(suite, folder)
            ready.touch()
    return folder


if __name__ == "__main__":
    for system in sys.argv[1:]:
        image(system)

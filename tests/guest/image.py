"""Builds and caches what a guest boots from: a minimal Debian 12, and Debian's kernels."""

import fcntl
import hashlib
import os
import re
import shutil
import tempfile
import time
from pathlib import Path

from tests.harness import run

KERNELS = {"6.1": "linux-image-amd64", "6.12": "linux-image-6.12-amd64"}
# ebpH's own needs, and its tests'. No kernel headers, and no compiler.
PACKAGES = """
    python3 python3-bpfcc python3-daemon python3-ujson systemd systemd-sysv dbus
    python3-pytest python3-pytest-timeout strace procps kmod btrfs-progs xfsprogs e2fsprogs
    logrotate python3-argparse-manpage python3-shtab python3-prometheus-client python3-numpy
""".split()  # noqa: SIM905
MODULE_FOLDERS = ["arch", "crypto", "lib", "fs", "net/9p", "drivers/virtio", "drivers/block"]
BOOT_MODULES = ["virtio_pci", "virtio_blk", "crc32c_generic", "ext4", "9pnet_virtio", "9p"]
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


def _install_kernel(name, root, folder):
    package = re.search(r"Depends: (\S+)", run("apt-cache", "depends", KERNELS[name]).stdout)[1]
    release = package.removeprefix("linux-image-")
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        run("apt-get", "download", package, cwd=scratch)
        run("dpkg", "-x", *Path(scratch).glob("*.deb"), scratch)
        shutil.copy(f"{scratch}/boot/vmlinuz-{release}", folder / f"vmlinuz-{name}")
        source, modules = Path(scratch, "lib/modules", release), root / "lib/modules" / release
        for part in MODULE_FOLDERS:
            shutil.copytree(source / "kernel" / part, modules / "kernel" / part)
        for index in source.glob("modules.*"):
            shutil.copy(index, modules)
    run("depmod", "-b", root, release)
    return release


def _build_initramfs(name, release, root, folder):
    plan = run("modprobe", "-d", root, "-S", release, "--show-depends", "-a", *BOOT_MODULES).stdout
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        tree = Path(scratch)
        (tree / "bin").mkdir()
        (tree / "modules").mkdir()
        shutil.copy(shutil.which("busybox"), tree / "bin")
        (tree / "init").write_text(INIT)
        (tree / "init").chmod(0o755)
        modules = dict.fromkeys(re.findall(r"^insmod (\S+)", plan, re.MULTILINE))
        for order, module in enumerate(modules):
            content = run("xzcat", "--force", module, text=False).stdout
            (tree / f"modules/{order:02}.ko").write_bytes(content)
        run("sh", "-c", f"find . | busybox cpio -o -H newc > {folder}/initramfs-{name}", cwd=tree)


def _build(folder):
    root = folder / "root"
    run("apt-get", "-o", "DPkg::Lock::Timeout=300", "update")
    run("mmdebstrap", "--variant=apt", f"--include={','.join(PACKAGES)}", "bookworm", root)
    for name in KERNELS:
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


def image():
    """The folder with the disk and each kernel. A new recipe, or a month's age, builds it anew."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "ebph-guests")
    folder = cache / hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:12]
    cache.mkdir(parents=True, exist_ok=True)
    with open(cache / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        ready = folder / "ready"
        if not ready.exists() or time.time() - ready.stat().st_mtime > MAX_AGE_SECONDS:
            for old in cache.glob("*/"):
                run("rm", "-rf", "--one-file-system", old)
            folder.mkdir()
            _build(folder)
            ready.touch()
    return folder

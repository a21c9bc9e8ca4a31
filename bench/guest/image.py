"""Builds and caches what a guest boots from: a Debian, and that release's kernels."""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from bench.guest import foreign
from bench.guest.commands import run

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


class Recipe(NamedTuple):
    """What an image is made of."""

    name: str
    suite: str
    packages: Sequence[str]
    kernels: Mapping[str, str]
    """The package of each kernel, by the name that it is booted by."""
    furnish: Callable[[Path], None]
    """Changes the root folder, once the packages are in it."""
    sources: Sequence[Path]
    """The files that define the recipe. A change to one of them rebuilds the image."""
    architecture: str = "amd64"
    """The packages of any other are unpacked without their scripts: see foreign.py."""


def _install_kernel(name: str, recipe: Recipe, root: Path, folder: Path) -> str:
    """Unpack a kernel by hand: installing it would build an initramfs that nothing boots."""
    settings = {
        "Dir": root,
        "Dir::State::status": root / "var/lib/dpkg/status",
        "APT::Architecture": recipe.architecture,
        "APT::Architectures::": recipe.architecture,
    }
    of_root = [f"-o{setting}={value}" for setting, value in settings.items()]

    def dependencies(package: str) -> list[str]:
        return re.findall(r"Depends: (\S+)", run("apt-cache", *of_root, "depends", package))

    [package] = [it for it in dependencies(recipe.kernels[name]) if it.startswith("linux-image")]
    release = package.removeprefix("linux-image-")
    packages = package, *(it for it in dependencies(package) if it.endswith(release))
    with tempfile.TemporaryDirectory(dir=root) as directory:
        scratch = Path(directory)
        run("env", "-C", scratch, "apt-get", *of_root, "download", *packages, "busybox-static")
        for archive in scratch.glob("*.deb"):
            run("dpkg", "-x", archive, scratch)
        shutil.copy(next(scratch.glob("**/bin/busybox")), folder)
        shutil.copy(max(scratch.rglob("vmlinuz*"), key=os.path.getsize), folder / f"vmlinuz-{name}")
        [source] = scratch.glob(f"**/lib/modules/{release}")
        modules = root / "lib/modules" / release
        for part in MODULE_FOLDERS:
            shutil.copytree(source / "kernel" / part, modules / "kernel" / part)
        for index in source.glob("modules.*"):
            shutil.copy(index, modules)
    run("depmod", "--basedir", root, release)
    return release


def _build_initramfs(name: str, release: str, root: Path, folder: Path) -> None:
    # Which of them are built in, or gone, differs between kernels.
    modprobe = ["modprobe", "-C", os.devnull, "-d", root, "-S", release, "--show-depends", "-a"]
    plan = run(*modprobe, *BOOT_MODULES, check=False)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        tree = Path(scratch)
        (tree / "bin").mkdir()
        (tree / "modules").mkdir()
        shutil.copy(folder / "busybox", tree / "bin")
        (tree / "init").write_text(INIT)
        (tree / "init").chmod(0o755)
        modules = dict.fromkeys(re.findall(r"^insmod (\S+)", plan, re.MULTILINE))
        for order, module in enumerate(modules):
            content = subprocess.check_output(["xzcat", "--force", module])
            (tree / f"modules/{order:02}.ko").write_bytes(content)
        pack = f"find . | busybox cpio -o -H newc > {folder}/initramfs-{name}"
        run("env", "-C", tree, "sh", "-c", pack)


def _build(recipe: Recipe, folder: Path) -> None:
    root = folder / "root"
    options = [f"--include={','.join(recipe.packages)}", "--skip=cleanup/apt/lists"]
    # The index of sid expires in a week, so a snapshot's has. The signature is still checked.
    if recipe.suite == "sid":
        options.append('--aptopt=Acquire::Check-Valid-Until "false"')
    if recipe.architecture == "amd64":
        run("mmdebstrap", "--variant=apt", *options, recipe.suite, root)
    else:
        foreign.unpack(recipe.architecture, recipe.suite, options, root)
    for name in recipe.kernels:
        _build_initramfs(name, _install_kernel(name, recipe, root, folder), root, folder)
    (root / "exchange").mkdir()
    (root / ".ebph-guest").touch()
    (root / "etc/hostname").write_text("guest\n")
    (root / "etc/machine-id").write_text(f"{1:032x}\n")
    recipe.furnish(root)
    run("mkfs.ext4", "-q", "-E", "lazy_itable_init=0", "-d", root, folder / "disk", "4G")
    shutil.rmtree(root)


def image(recipe: Recipe) -> Path:
    """The folder with a recipe's disk and kernels. A change, or a month's age, rebuilds it."""
    caches = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    cache = Path(caches, "ebph-guests", recipe.name)
    sources = Path(__file__), Path(foreign.__file__), *recipe.sources
    definition = b"".join(path.read_bytes() for path in sources)
    folder = cache / hashlib.sha256(definition).hexdigest()[:12]
    cache.mkdir(parents=True, exist_ok=True)
    with open(cache / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        ready = folder / "ready"
        if not ready.exists() or time.time() - ready.stat().st_mtime > MAX_AGE_SECONDS:
            for old in cache.glob("*/"):
                run("rm", "-rf", "--one-file-system", old)
            notice = f"Building the image of {recipe.name}, which takes a minute or two."
            print(notice, file=sys.stderr)
            folder.mkdir()
            _build(recipe, folder)
            ready.touch()
    return folder

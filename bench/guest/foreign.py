"""A Debian for another architecture, made without running any of its programs.

To run them here would take an entry in binfmt_misc, which is the whole machine's, and in the guest
their scripts would take many minutes. So the packages are unpacked, dpkg is told of them, and the
few steps that a guest needs are done by hand. System users and ldconfig's cache come at boot.
"""

import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from bench.guest.commands import run

_COPIES = {
    "etc/passwd": "usr/share/base-passwd/passwd.master",
    "etc/group": "usr/share/base-passwd/group.master",
    "etc/nsswitch.conf": "usr/share/libc-bin/nsswitch.conf",
}
_LINKS = {
    "usr/bin/awk": "mawk",
    "usr/bin/which": "which.debianutils",
    "var/run": "/run",
    "var/lock": "/run/lock",
}
_LIBRARIES = "usr/lib/*/blas", "usr/lib/*/lapack"
_LDCONFIG_UNIT = """[Unit]
DefaultDependencies=no
Before=basic.target

[Service]
Type=oneshot
ExecStart=/sbin/ldconfig
"""


def _register(archive: Path, database: Path) -> str:
    """Write what dpkg knows of a package's files, and return its paragraph of `status`."""
    control = database / "control"
    run("dpkg-deb", "--control", archive, control)
    fields = (control / "control").read_text()
    name, _, architecture = archive.stem.split("_")
    instance = f"{name}:{architecture}" if "\nMulti-Arch: same" in fields else name
    paths = run("sh", "-c", 'dpkg-deb --fsys-tarfile "$0" | tar t', archive).splitlines()
    listed = "".join(f"{path[1:].rstrip('/') or '/.'}\n" for path in paths)
    (database / f"info/{instance}.list").write_text(listed)
    for sums in control.glob("md5sums"):
        sums.rename(database / f"info/{instance}.md5sums")
    shutil.rmtree(control)
    archive.unlink()
    return f"{fields.rstrip()}\nStatus: install ok installed\n\n"


def unpack(architecture: str, suite: str, options: Sequence[str], root: Path) -> None:
    """Make the folder `root`, with the essential packages and those in mmdebstrap's `options`."""
    run(
        *("mmdebstrap", "--variant=extract", f"--architectures={architecture}", *options),
        *("--include=?essential", "--include=apt,mawk,usr-is-merged"),
        "--skip=check/qemu,cleanup/apt/cache",
        '--setup-hook=for to in bin sbin lib; do mkdir -p "$1/usr/$to"; ln -s usr/$to "$1"; done',
        *(suite, root),
    )
    database = root / "var/lib/dpkg"
    for folder in ("info", "updates"):
        (database / folder).mkdir(exist_ok=True)
    (database / "info/format").write_text("1\n")
    archives = sorted(root.glob("var/cache/apt/archives/*.deb"))
    (database / "status").write_text("".join(_register(each, database) for each in archives))
    (root / "mnt").mkdir(exist_ok=True)
    for name, source in _COPIES.items():
        shutil.copy(root / source, root / name)
    for name, target in _LINKS.items():
        shutil.rmtree(root / name, ignore_errors=True)
        (root / name).symlink_to(target)
    folders = (f"/{it.relative_to(root)}\n" for name in _LIBRARIES for it in root.glob(name))
    (root / "etc/ld.so.conf.d/alternatives.conf").write_text("".join(folders))
    wanted = root / "etc/systemd/system/multi-user.target.wants"
    wanted.mkdir(parents=True)
    (wanted.parent / "ldconfig.service").write_text(_LDCONFIG_UNIT)
    (wanted / "ldconfig.service").symlink_to("../ldconfig.service")
    # Bytecode is the same on every architecture, and the guest's Python ignores another version's.
    compile_all = sys.executable, "-m", "compileall", "-q", "-j0", "-x/tests?/", "-s", root, "-p/"
    run(*compile_all, *root.glob("usr/lib/python3*"), check=False)

"""Builds the Debian package in the folder that is given."""

import subprocess
import sys
import tempfile
from pathlib import Path

from ebph import __version__
from installer import tree

_CONTROL = """\
Package: ebph
Version: {version}
Architecture: amd64
Maintainer: ebpH maintainers <root@localhost>
Installed-Size: {kibibytes}
Depends: python3 (>= 3.11), python3-bpfcc (>= 0.26), python3-daemon, python3-ujson (>= 5.4),
 python3-prometheus-client
Recommends: logrotate, python3-numpy
Suggests: libnotify-bin, python3-matplotlib
Section: admin
Priority: optional
Description: host anomaly detector based on eBPF
 ebpH learns which system calls each executable makes near each other, and
 reports a process that departs from its habits.
"""

# An upgrade leaves the old daemon running until the new files are all in place.
_SCRIPTS = {
    "postinst": """
[ "$1" = configure ] || exit 0
python3 -m compileall -q /usr/lib/ebph/ebph
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload
    systemctl try-restart ebphd || echo "ebphd did not restart: see systemctl status ebphd" >&2
fi
""",
    "prerm": """
if [ "$1" = remove ] && [ -d /run/systemd/system ]; then
    systemctl disable --now ebphd
fi
find /usr/lib/ebph -name __pycache__ -prune -exec rm -r {} +
""",
    "postrm": """
if [ "$1" = purge ]; then
    rm -rf /var/lib/ebpH /var/log/ebpH /var/cache/ebpH
fi
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload
fi
""",
}


def build(folder: Path, version: str = __version__) -> Path:
    """The package, newly built."""
    files = tree.files("/usr")
    size = sum(len(content) for content in files.values()) // 1024
    files["/DEBIAN/control"] = _CONTROL.format(version=version, kibibytes=size).encode()
    files["/DEBIAN/conffiles"] = f"{tree.SETTINGS}\n{tree.LOGROTATE}\n".encode()
    files |= {
        f"/DEBIAN/{name}": f"#!/bin/sh\nset -e{body}".encode() for name, body in _SCRIPTS.items()
    }
    package = folder / f"ebph_{version}_amd64.deb"
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as stage:
        tree.write(files, stage)
        for name in ("", *(f"DEBIAN/{script}" for script in _SCRIPTS)):
            Path(stage, name).chmod(0o755)
        subprocess.run(["dpkg-deb", "--root-owner-group", "--build", stage, package], check=True)
    return package


if __name__ == "__main__":
    build(Path(sys.argv[1]))

"""Builds the Debian package for this machine's architecture, in the folder that is given.

A second argument is its version.
"""

import email.utils
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from ebph import __version__
from ebph.host.architecture import ARCHITECTURE
from ebph.minimum import STATED
from installer import tree

_CONTROL = """\
Package: ebph
Version: {version}
Architecture: {architecture}
Maintainer: {maintainer}
Installed-Size: {kibibytes}
Depends: python3 (>= {Python}), python3-bpfcc (>= {bcc}), libbpf1, libc6, python3-daemon, \
python3-ujson (>= 5.4), python3-prometheus-client
Recommends: apprise, ca-certificates, logrotate, python3-numpy
Suggests: default-mta | mail-transport-agent, libnotify-bin, python3-matplotlib
Section: admin
Priority: optional
Description: host anomaly detector based on eBPF
 ebpH learns which system calls each executable makes near each other, and
 reports a process that behaves differently.
"""
_CHANGELOG = """\
ebph ({version}) unstable; urgency=medium

  * Built from a checkout. The changes are in its history.

 -- {maintainer}  {date}
"""
_COPYRIGHT = """\
ebpH: Copyright 2026 its authors. Its source names no licence.

The Python packages in /usr/lib/ebph/vendor, if any, are from PyPI. Each has
its own copyright and licence in its .dist-info folder there.
"""

# An upgrade leaves the old daemon running until the new one is in place and compiled. Whatever
# starts or stops the service goes through deb-systemd-invoke, which asks policy-rc.d.
_SCRIPTS = {
    "postinst": """
[ "$1" = configure ] || exit 0
python3 -m compileall -q /usr/lib/ebph/ebph
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload
    if systemctl --quiet is-active ebphd.service; then
        ebphd compile >/dev/null || :
        deb-systemd-invoke restart ebphd.service ||
            echo "ebphd did not restart: see systemctl status ebphd" >&2
    fi
    if systemctl --quiet is-active ebph-notify.service; then
        deb-systemd-invoke restart ebph-notify.service ||
            echo "ebph-notify did not restart: see systemctl status ebph-notify" >&2
    fi
fi
""",
    "prerm": """
if [ "$1" = remove ] && [ -d /run/systemd/system ]; then
    deb-systemd-invoke stop ebph-notify.service ebphd.service
    systemctl disable ebph-notify.service ebphd.service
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


def _maintainer() -> str:
    """The person building the package, from Debian's usual variables. ebpH has no address."""
    name = os.environ.get("DEBFULLNAME", "ebpH maintainers")
    return f"{name} <{os.environ.get('DEBEMAIL', 'ebph@maintainers.invalid')}>"


def build(folder: Path, version: str = __version__) -> Path:
    """The package, newly built."""
    files = tree.files("/usr")
    about = {"version": version, "maintainer": _maintainer(), "architecture": ARCHITECTURE.debian}
    changelog = _CHANGELOG.format(**about, date=email.utils.formatdate(localtime=True))
    files["/usr/share/doc/ebph/changelog.gz"] = tree.compressed(changelog)
    files["/usr/share/doc/ebph/copyright"] = _COPYRIGHT.encode()
    size = sum(len(content) for content in files.values()) // 1024
    files["/DEBIAN/control"] = _CONTROL.format(**about, **STATED, kibibytes=size).encode()
    files["/DEBIAN/conffiles"] = "".join(f"{it}\n" for it in tree.CONFIGURATION).encode()
    files |= {
        f"/DEBIAN/{name}": f"#!/bin/sh\nset -e{body}".encode() for name, body in _SCRIPTS.items()
    }
    package = folder / f"ebph_{version}_{ARCHITECTURE.debian}.deb"
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as stage:
        tree.write(files, stage)
        subprocess.run(["strip", f"{stage}/usr/lib/ebph/libebph/libebph.so"], check=True)
        for name in ("", *(f"DEBIAN/{script}" for script in _SCRIPTS)):
            Path(stage, name).chmod(0o755)
        subprocess.run(["dpkg-deb", "--root-owner-group", "--build", stage, package], check=True)
    return package


if __name__ == "__main__":
    build(Path(sys.argv[1]), *sys.argv[2:])

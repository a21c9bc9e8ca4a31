"""Installs ebpH from a checkout, or removes it."""

import argparse
import compileall
import os
import shutil
import subprocess
import sys
from pathlib import Path

from ebph.daemon.service.pidfile import running_pid
from ebph.errors import EbphError, reason, run_command
from ebph.paths import Paths
from installer import tree


def _systemctl(destination: str, *arguments: str) -> None:
    """Run systemctl, unless we install into a staging folder or systemd is not running."""
    live = not destination and os.path.isdir("/run/systemd/system")
    if live and subprocess.run(["systemctl", *arguments], check=False).returncode:
        raise EbphError(
            f"`systemctl {' '.join(arguments)}` failed", "See `systemctl status ebphd`."
        )


def install(prefix: str, destination: str) -> None:
    """Install, keeping the configuration files that are there."""
    files = tree.files(prefix)
    for name in tree.CONFIGURATION:
        if os.path.lexists(destination + name):
            del files[name]
    tree.write(files, destination)
    folder = destination + tree.program_folder(prefix)
    for path in list(Path(folder).rglob("*")):
        if path.is_file() and str(path).removeprefix(destination) not in files:
            path.unlink()  # left by an older version
    compileall.compile_dir(f"{folder}/ebph", quiet=1, stripdir=destination or None, prependdir="/")
    _systemctl(destination, "daemon-reload")
    if not destination and running_pid(Paths("/")):  # it keeps watching meanwhile
        subprocess.run([f"{prefix}/bin/ebphd", "compile"], check=False)
    _systemctl(destination, "try-restart", *tree.SERVICES)
    print("Installed. To watch this host from now on: systemctl enable --now ebphd")


def uninstall(prefix: str, destination: str) -> None:
    """Remove all but the settings, the profiles and the logs."""
    for service in tree.SERVICES:
        if os.path.exists(destination + tree.unit_path(prefix, f"{service}.service")):
            _systemctl(destination, "disable", "--now", service)
    for name in (tree.program_folder(prefix), *tree.outside_files(prefix)):
        path = Path(destination + name)
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    _systemctl(destination, "daemon-reload")
    print("Removed. /etc/ebpH, /var/lib/ebpH and /var/log/ebpH are as they were.")


def main() -> None:
    """Carry out `make install` or `make uninstall`."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prefix", required=True)
    parser.add_argument("--destdir", default="")
    parser.add_argument("--remove", action="store_true")
    arguments = parser.parse_args()
    destination = arguments.destdir and os.path.abspath(arguments.destdir).rstrip("/")
    try:
        (uninstall if arguments.remove else install)(os.path.abspath(arguments.prefix), destination)
    except OSError as error:
        raise EbphError(f"cannot change {error.filename}: {reason(error)}", "Try sudo.") from None


if __name__ == "__main__":
    sys.exit(run_command("install", main))

"""The ordinary life of the host: timers, logins and upgrades."""

import datetime
import email.utils
import hashlib
import json
import os
import random
import re
import shutil
from pathlib import Path

from bench.trial.guest.commands import log_in, run

SERVICE, LIBRARY = "nginx", "libssl3t64"
_MIRROR = Path("/srv/mirror")
_WEEK = datetime.timedelta(weeks=1)
_COMMANDS = [
    "ls -la", "uptime", "df -h", "free -m", "id", "w", "ps aux | tail", "ss -ltn", "ip address",
    "du -sh /var/www /etc/nginx", "top -bn1 | head", "grep -c . /etc/passwd", "crontab -l",
    "find /etc -name '*.conf' 2>/dev/null | head", "dpkg -l | tail -n 3", "man -w tar",
    "tar -czf site.tar.gz -C /var www; sha256sum site.tar.gz", "tail /var/log/nginx/access.log",
    "mkdir -p work; cp /etc/passwd work; sed -i s/bin/BIN/ work/passwd; rm -r work",
    "printf '#!/bin/sh\\necho hi\\n' >hello.sh; chmod +x hello.sh; ./hello.sh",
    "draft=$(mktemp); env >$draft; wc $draft; rm $draft", "python3 -c 'print(2**64)'",
    "curl -sI http://127.0.0.1/", "redis-cli info memory", "redis-cli bgsave",
    "systemctl status nginx", "journalctl -n 20", "sudo systemctl reload nginx", "sudo nginx -t",
    "sudo du -sh /var/log", "sudo ebph-admin status",
]  # fmt: skip
_EDIT = "vi -c 'normal Goa note' -c wq notes.txt"


def _let_a_week_pass() -> None:
    """Backdate the stamps by which logrotate and apt know that they have nothing to do yet."""

    def earlier(found: re.Match[str]) -> str:
        day = datetime.date(*map(int, found.groups())) - _WEEK
        return f'" {day.year}-{day.month}-{day.day}'

    rotations = Path("/var/lib/logrotate/status")
    if rotations.exists():
        rotations.write_text(re.sub(r'" (\d+)-(\d+)-(\d+)', earlier, rotations.read_text()))
    for stamp in Path("/var/lib/apt/periodic").iterdir():
        then = stamp.stat().st_mtime - _WEEK.total_seconds()
        os.utime(stamp, (then, then))


def _publish_index() -> None:
    """Give the mirror a changed index for apt to fetch, as Debian's has on most days."""
    index = (_MIRROR / "Packages").read_bytes() + b"\n"
    (_MIRROR / "Packages").write_bytes(index)
    (_MIRROR / "Release").write_text(
        f"Origin: Trial\nDate: {email.utils.formatdate(usegmt=True)}\n"
        f"SHA256:\n {hashlib.sha256(index).hexdigest()} {len(index)} Packages\n"
    )


def fire(*services: str) -> None:
    """Start the services of some timers as if they were due, and wait for all of them."""
    _let_a_week_pass()
    if "apt-daily.service" in services:
        _publish_index()
    run("systemctl", "start", *services)


def fire_timers() -> None:
    """Fire every timer that the host has."""
    timers = json.loads(run("systemctl", "list-timers", "--output=json"))
    fire(*sorted(timer["activates"] for timer in timers))


def work_in_logins(rng: random.Random) -> None:
    """Log in twice for some ordinary commands: without a terminal, and with one and an editor."""
    log_in("; ".join([*rng.sample(_COMMANDS, 3), "true"]))
    log_in("; ".join([*rng.sample(_COMMANDS, 5), _EDIT]), terminal=True)


def versions() -> dict[str, str]:
    """The installed version of each package that the trial upgrades."""
    lines = run("dpkg-query", "--show", "--showformat=${Package} ${Version}\n", SERVICE, LIBRARY)
    return dict(line.split() for line in lines.splitlines())


def upgrade_service() -> None:
    """Have the administrator upgrade nginx with apt. Its package restarts it."""
    before = versions()[SERVICE]
    log_in("sudo apt-get install --yes /srv/updates/service/*.deb", terminal=True)
    if versions()[SERVICE] == before:
        raise RuntimeError(f"apt did not upgrade {SERVICE}")


def upgrade_library() -> None:
    """Publish an update of libssl, and have apt's timers find and install it."""
    before = versions()[LIBRARY]
    shutil.copytree("/srv/updates/library", _MIRROR, dirs_exist_ok=True, copy_function=shutil.copy)
    fire("apt-daily.service", "apt-daily-upgrade.service")
    if versions()[LIBRARY] == before:
        raise RuntimeError(f"unattended-upgrades did not upgrade {LIBRARY}")


def restart_services() -> None:
    """Have the administrator restart the services that still have the old library."""
    log_in("sudo systemctl restart nginx redis-server ssh", terminal=True)

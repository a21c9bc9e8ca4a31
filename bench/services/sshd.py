"""A private sshd, and a person who logs in to it."""

import os
import random
import shlex
import signal
from pathlib import Path

from bench.rig import HOME, Shell, answers, wait_for
from bench.services.service import Service, StandIn, run, tcp

_UNPACKED = HOME / "build/openssh-server"
_USERS = """\
root:*:0:0::/nonexistent:/usr/sbin/nologin
sshd:*:64124:65534::/run/sshd:/usr/sbin/nologin
visitor:*:65534:65534::{home}:/bin/bash
"""
_CONFIGURATION = """\
ListenAddress 127.0.0.1:{port}
HostKey {folder}/ssh_host_ed25519_key
AuthorizedKeysFile {folder}/visitor_key.pub
PidFile {folder}/sshd.pid
AllowUsers visitor
AuthenticationMethods publickey
DisableForwarding yes
StrictModes no
UsePAM no
"""
# sshd needs a user and a folder of its own, and records logins. It has all that in a mount
# namespace, so that the host gets none of it.
_NAMESPACE = (
    'mount -n --bind "$0/passwd" /etc/passwd; mount -nt tmpfs none /run; '
    'mount -nt tmpfs none /var/log; mkdir /run/sshd; touch /run/utmp /var/log/wtmp "$0/mounted"; '
    "exec sleep infinity"
)
_COMMANDS = [
    "ls -la", "uptime", "df -h .", "free -m", "id", "uname -a", "date", "who", "du -sh .",
    "cat /etc/os-release", "ps -u visitor -o pid,comm", "grep -c . /etc/passwd",
    "find /usr/share/doc -name 'README*' | head -n 20", "dpkg -l | tail -n 3",
    "date >>notes.txt; sort notes.txt | uniq | wc -l", "python3 -c 'import json; print(2**64)'",
    "tar -czf docs.tar.gz -C /usr/share/doc bash; sha256sum docs.tar.gz",
    "mkdir -p work; cp /etc/services work; sed -i s/tcp/TCP/ work/services; rm -r work",
    "printf '#!/bin/sh\\necho hi\\n' >hello.sh; chmod +x hello.sh; ./hello.sh",
    "echo 'int main(void) { return 0; }' >try.c; cc -o try try.c; ./try",
    "draft=$(mktemp); env >$draft; wc $draft; rm $draft", "perl -e 'print time'",
]  # fmt: skip


class Sshd(Service):
    """Logins with a key, with and without a terminal."""

    name = "sshd"

    def set_up(self) -> None:
        """Make its keys, and the namespace in which it has its users."""
        home, self.program = self.folder, str(_UNPACKED / "usr/sbin/sshd")
        self._make_folders("visitor")
        for name in ("ssh_host_ed25519_key", "visitor_key"):
            run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", home / name)
        host_key = (home / "ssh_host_ed25519_key.pub").read_text()
        (home / "known_hosts").write_text(f"[127.0.0.1]:{self.port} {host_key}")
        (home / "passwd").write_text(_USERS.format(home=home / "visitor"))
        (home / "conf").write_text(_CONFIGURATION.format(folder=home, port=self.port))
        line = shlex.join(["unshare", "--mount", "sh", "-ec", _NAMESPACE, str(home)])
        holder = self._stack.enter_context(Shell().background(line))
        wait_for((home / "mounted").exists, 10)
        self.command = (
            *("nsenter", "--mount", "--target", holder),
            *(self.program, "-D", "-f", home / "conf", "-E", home / "log"),
        )
        self.chores = [
            (6, lambda rng: self._log_in(_typed(rng))),
            (6, lambda rng: self._log_in(f"bash -lic {shlex.quote(_typed(rng))}", "-tt")),
            (1, self._reload),
            (1, lambda _rng: self._rotate("log")),
        ]
        copy, gone, port = self.decoys.copy, home / "visitor/gone", self.decoys.listen
        self.stand_ins = [
            StandIn("login runs a copy in a temporary folder", copy, lambda: self._run_copy(copy)),
            StandIn("login runs a deleted file", gone, lambda: self._run_deleted(gone)),
            StandIn("listens on a second port", tcp(port), lambda: self._listen(port)),
        ]

    def _log_in(self, line: str, *options: str) -> None:
        run(
            *("ssh", "-F", "/dev/null", "-i", self.folder / "visitor_key", "-p", self.port),
            *("-oBatchMode=yes", "-oIdentitiesOnly=yes", "-oIdentityAgent=none"),
            f"-oUserKnownHostsFile={self.folder}/known_hosts",
            *(*options, "visitor@127.0.0.1", line),
        )

    def _reload(self, _rng: random.Random) -> None:
        (self.folder / "sshd.pid").unlink(missing_ok=True)
        os.kill(self.pid, signal.SIGHUP)
        wait_for((self.folder / "sshd.pid").exists)

    def _run_copy(self, path: Path) -> None:
        self._log_in(f"cp /usr/bin/true {path} && {path}")

    def _run_deleted(self, path: Path) -> None:
        self._log_in(f"cp /usr/bin/true {path} && exec 3<{path} && rm {path} && /proc/self/fd/3")

    def _listen(self, port: int) -> None:
        with (self.folder / "conf").open("a") as file:
            file.write(f"ListenAddress 127.0.0.1:{port}\n")
        os.kill(self.pid, signal.SIGHUP)
        wait_for(lambda: answers(port), 10)


def _typed(rng: random.Random) -> str:
    return "; ".join(rng.sample(_COMMANDS, rng.randint(1, 5)))

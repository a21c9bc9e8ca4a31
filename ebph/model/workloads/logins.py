"""Logins: their names, and where a session came from."""

from typing import NamedTuple

from ebph.model.workloads.naming import LAUNCHERS, SCHEDULERS

PREFIX = "login:"
# fmt: off
AUTHENTICATORS = (
    "at", "chage", "chfn", "chpasswd", "chsh", "crontab", "doas", "fusermount*", "gpasswd",
    "groupadd", "groupdel", "groupmod", "newgidmap", "newuidmap", "passwd", "pkexec",
    "polkit-agent-helper-1", "runuser", "ssh-keysign", "su", "sudo", "sudo-rs", "unix_chkpwd",
    "useradd", "userdel", "usermod",
)
"""Root's programs whose work is to read passwords and become root. That is no act of a person's."""
# fmt: on
_FIRST_PTY_MAJOR, _PTY_MAJORS = 136, 8
_TTY_MAJOR, _FIRST_SERIAL_MINOR = 4, 64


class Session(NamedTuple):
    """One login of a user."""

    terminal: str | None = None
    address: str | None = None
    """The address of the client that it came from."""

    def in_words(self) -> str:
        """As in `on pts/0 from 192.0.2.1`. Empty if neither is known."""
        parts = {"on": self.terminal, "from": self.address}
        return " ".join(f"{word} {it}" for word, it in parts.items() if it)


def terminal_name(major: int, minor: int) -> str | None:
    """The name under /dev of a terminal's device."""
    if 0 <= major - _FIRST_PTY_MAJOR < _PTY_MAJORS:
        return f"pts/{minor}"
    if major == _TTY_MAJOR:
        is_serial = minor >= _FIRST_SERIAL_MINOR
        return f"ttyS{minor - _FIRST_SERIAL_MINOR}" if is_serial else f"tty{minor}"
    return f"device {major}:{minor}" if major else None


def opens_background_sessions(name: str) -> bool:
    """Whether a session that PAM opens for a program is no person's, as with `su` or cron."""
    return name in LAUNCHERS or name in SCHEDULERS

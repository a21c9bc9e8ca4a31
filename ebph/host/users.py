"""The names and home folders of the host's users."""

import functools
import os
import stat
from typing import NamedTuple

from ebph.host.mounts import Mounts
from ebph.host.root import from_here
from ebph.model.baselines.signs import is_shell
from ebph.model.changes.cases import Account

_PASSWD = "/etc/passwd"
_PEOPLE = range(1000, 60001)
"""The UIDs that useradd gives to people."""
_NOBODY = 65534
_MAX_BYTES = 4 << 20


class User(NamedTuple):
    """A line of /etc/passwd."""

    name: str
    home: str = ""
    shell: str = ""


def parse_passwd(text: str) -> dict[str, User]:
    """Users by UID. Of several with one UID, the first counts."""
    rows = [line.split(":") for line in text.split("\n") if not line.startswith(("#", "+", "-"))]
    return {row[2]: User(row[0], *row[5:7]) for row in reversed(rows) if len(row) > 2}


@functools.lru_cache(maxsize=1)
def _users(_version: object) -> dict[str, User]:
    with open(os.open(from_here(_PASSWD), os.O_RDONLY | os.O_NONBLOCK), "rb") as users:
        return parse_passwd(users.read(_MAX_BYTES).decode(errors="replace"))


def _current() -> dict[str, User]:
    try:
        status = os.stat(from_here(_PASSWD))
        is_file = stat.S_ISREG(status.st_mode)
        return _users((status.st_ino, status.st_size, status.st_ctime_ns)) if is_file else {}
    except OSError:
        return {}


def _user(uid: int) -> User:
    return _current().get(str(uid), User(str(uid)))


def is_real(uid: int, user: User) -> bool:
    """Whether an account is for logging in: root's, a person's, or one that is set up like that."""
    is_like_a_persons = user.home.startswith("/home/") and is_shell(user.shell)
    return bool(user.home.strip("/")) and (not uid or uid in _PEOPLE or is_like_a_persons)


def real_accounts() -> dict[int, Account]:
    """The accounts that are for logging in, by UID."""
    users = ((int(uid), user) for uid, user in _current().items() if uid.isdecimal())
    return {uid: Account(user.name, user.home) for uid, user in users if is_real(uid, user)}


def user_name(uid: int) -> str:
    """A user's name from /etc/passwd, or else the number. Asking NSS instead could hang."""
    return _user(uid).name


def home_of(uid: int) -> str:
    """A user's home folder from /etc/passwd; empty if that does not have the user."""
    return _user(uid).home


@functools.cache
def own_root() -> tuple[int, int]:
    """The device and inode of the host's root. A process with another root has other users."""
    status = os.stat(from_here("/"))
    # On btrfs only the mount table has the device that the kernel side sees.
    devices = [mount.device for mount in Mounts().all() if mount.point == "/"]
    return devices[-1] if devices else status.st_dev, status.st_ino


def is_system_account(uid: int) -> bool:
    """Whether a user is one such as www-data or nobody, which no person logs in as."""
    return (0 < uid < _PEOPLE.start or uid == _NOBODY) and not is_real(uid, _user(uid))


def has_shell(uid: int) -> bool:
    """Whether /etc/passwd gives a user a shell, and not nologin."""
    return is_shell(_user(uid).shell)

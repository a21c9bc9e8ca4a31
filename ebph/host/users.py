"""The names of users, and the processes for which they hold."""

import functools
import os
import stat

from ebph.host.mounts import Mounts

_PASSWD = "/etc/passwd"
_MAX_BYTES = 4 << 20


def parse_passwd(text: str) -> dict[str, str]:
    """Names by UID. Of several with one UID, the first counts."""
    rows = [line.split(":") for line in text.split("\n") if not line.startswith(("#", "+", "-"))]
    return {row[2]: row[0] for row in reversed(rows) if len(row) > 2}


@functools.lru_cache(maxsize=1)
def _names(_version: object) -> dict[str, str]:
    with open(os.open(_PASSWD, os.O_RDONLY | os.O_NONBLOCK), "rb") as users:
        return parse_passwd(users.read(_MAX_BYTES).decode(errors="replace"))


def user_name(uid: int) -> str:
    """A user's name from /etc/passwd, or else the number. A directory service could hang."""
    try:
        status = os.stat(_PASSWD)
        is_file = stat.S_ISREG(status.st_mode)
        names = _names((status.st_ino, status.st_size, status.st_ctime_ns)) if is_file else {}
    except OSError:
        names = {}
    return names.get(str(uid), str(uid))


@functools.cache
def own_root() -> tuple[int, int]:
    """The device and inode of our root folder. A process with another has another /etc/passwd."""
    status = os.stat("/")
    # On btrfs only the mount table has the device that the kernel side sees.
    devices = [mount.device for mount in Mounts().all() if mount.point == "/"]
    return devices[-1] if devices else status.st_dev, status.st_ino

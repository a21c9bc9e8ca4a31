"""Checks on which users could redirect a path to another file."""

import os
import stat

MAX_LINKS = 40  # the kernel's limit


def only_owner_can_redirect(path: str) -> bool:
    """Whether only root and the file's owner could make an absolute path lead to another file.

    False for a path through /proc, which leads somewhere different for each process. Also false
    for a path that follows the same link twice, since anyone can make up any number of those.
    """
    try:
        owners, procfs = {0, os.stat(path).st_uid}, os.stat("/proc").st_dev
        folder, names, followed = "/", path.split("/"), set[str]()
        while names:
            step = os.path.normpath(os.path.join(folder, names.pop(0)))
            status = os.lstat(step)
            if status.st_uid not in owners or status.st_dev == procfs or _is_open_to_all(status):
                return False
            if not stat.S_ISLNK(status.st_mode):
                folder = step
                continue
            if step in followed or len(followed) == MAX_LINKS:
                return False
            followed.add(step)
            target = os.readlink(step)
            folder, names = "/" if target.startswith("/") else folder, target.split("/") + names
    except OSError:
        return False
    return True


def is_of_folders_owner(folder: str, path: str) -> bool:
    """Whether a file belongs to root or the folder's owner, and the folder isn't world-writable."""
    try:
        status = os.stat(folder)
        return os.stat(path).st_uid in (0, status.st_uid) and not status.st_mode & stat.S_IWOTH
    except OSError:
        return False


def _is_open_to_all(status: os.stat_result) -> bool:
    """Whether anyone can replace what is in a folder."""
    mode = status.st_mode
    return stat.S_ISDIR(mode) and mode & (stat.S_IWOTH | stat.S_ISVTX) == stat.S_IWOTH

"""Who decides where a path leads."""

import os
import stat

MAX_LINKS = 40  # the kernel's limit


def is_in_owners_hands(path: str) -> bool:
    """Whether only root and the owner of the file at an absolute path can make it lead elsewhere.

    A path through /proc never is, since it leads somewhere else for each process. Nor is one that
    takes a link twice, of which anyone can spell any number.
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
    """Whether root or a folder's owner has the file at `path`, and not everyone can add one."""
    try:
        status = os.stat(folder)
        return os.stat(path).st_uid in (0, status.st_uid) and not status.st_mode & stat.S_IWOTH
    except OSError:
        return False


def _is_open_to_all(status: os.stat_result) -> bool:
    """Whether anyone can replace what is in a folder."""
    mode = status.st_mode
    return stat.S_ISDIR(mode) and mode & (stat.S_IWOTH | stat.S_ISVTX) == stat.S_IWOTH

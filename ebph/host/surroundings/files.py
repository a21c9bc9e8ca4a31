"""The inodes along a path, and the settings in a file. Paths are hostile, and may hang.

`root` is the folder from which a workload's paths start: `/`, or `/proc/PID/root` for a container.
"""

import glob
import os
import stat
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import lru_cache
from itertools import islice

from ebph.host import procfs
from ebph.host.links import only_owner_can_redirect
from ebph.host.packages import provenances
from ebph.host.users import user_name
from ebph.model.changes.cases import Inode, Place, Settings
from ebph.model.changes.configuration import MAX_BYTES, Mentions, mentions_in

MAX_SETTINGS = 1024
"""How many files of settings are looked at for one workload."""
_READING_SECONDS = 4
"""Files that are not read by then are left out."""
_MAX_PACKAGE_CHECKS = 64


def _walk(root: str, path: str, *, reads: bool = False) -> tuple[Place, bytes]:
    """A path's inodes, and with `reads` the start of its file. No link is followed."""
    inodes, content = [], b""
    with suppress(OSError, ValueError):
        here = os.open(root, os.O_PATH)
        try:
            for name in path.split("/")[1:]:
                found = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=here)
                os.close(here)
                here, status = found, os.fstat(found)
                inodes.append(Inode(status.st_mode, status.st_uid, status.st_ctime))
            if reads and stat.S_ISREG(inodes[-1].mode):
                content = procfs.read(f"/proc/self/fd/{here}", MAX_BYTES)
        finally:
            os.close(here)
    owner = inodes[-1].owner if inodes else 0
    name = user_name(owner) if root == "/" or not owner else f"user {owner}"
    return Place(path, tuple(inodes), name), content


def _packages(paths: Collection[str]) -> dict[str, str]:
    """The package of each file that is as it was shipped."""
    with suppress(OSError):
        found = provenances(dict.fromkeys(islice(paths, _MAX_PACKAGE_CHECKS))) if paths else {}
        return {path: it.package for path, it in found.items() if it.intact}
    return {}


def places_of(root: str, paths: Iterable[str], code: Collection[str]) -> dict[str, Place]:
    """The place of each path. Outside a container, those in `code` get their package."""
    places = [_walk(root, it)[0] for it in paths]  # before dpkg is asked, which is slow
    packages = _packages(code) if root == "/" else {}
    return {it.path: it._replace(package=packages.get(it.path)) for it in places}


@lru_cache(maxsize=256)
def _mentions(root: str, place: Place) -> Mentions:
    again, content = _walk(root, place.path, reads=True)
    return mentions_in(content) if again.inode == place.inode else Mentions()


def _with_targets(mentions: Mentions) -> Mentions:
    """Add where each named path leads, if no other user could have redirected it."""
    targets = {it: os.path.realpath(it) for it in mentions.paths}
    trusted = (to for it, to in targets.items() if to != it and only_owner_can_redirect(it))
    return mentions._replace(paths=mentions.paths.union(trusted))


def settings_of(
    root: str, patterns: Iterable[str], since: float, *, with_older: bool, with_packages: bool
) -> list[Settings]:
    """The files that match some glob patterns and changed after `since`, and perhaps the others."""
    deadline = time.monotonic() + _READING_SECONDS
    matches = (
        it for pattern in patterns for it in glob.iglob(pattern[1:], root_dir=root, recursive=True)
    )
    places = [_walk(root, f"/{it}")[0] for it in dict.fromkeys(islice(matches, MAX_SETTINGS))]
    files = [(it, it.inode) for it in places if it.inode and stat.S_ISREG(it.inode.mode)]
    found = [
        (place, _with_targets(_mentions(root, place)) if root == "/" else _mentions(root, place))
        for place, inode in files
        if (with_older or inode.changed > since) and time.monotonic() < deadline
    ]
    recent = [it.path for it, inode in files if inode.changed > since]
    packages = _packages(recent) if with_packages and root == "/" else {}
    return [
        Settings(it._replace(package=packages.get(it.path)), mentions) for it, mentions in found
    ]

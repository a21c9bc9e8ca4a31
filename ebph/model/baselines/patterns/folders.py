"""Classifying a folder by its shape: as a system folder, or as one with a generated name.

A bucket is a folder such as `3f`, into which files are sorted by hash. `{n}` matches buckets too.
"""

import re
from collections.abc import Iterator

from ebph.model.baselines import shapes

BUCKET = re.compile(r"[0-9a-f]{1,2}")
SURE_BUCKET = re.compile(r"(?![a-f]{2})[0-9a-f]{1,2}/")
"""A bucket's name that cannot be a word. Names of two letters, such as `db`, are excluded."""
GENERATED = re.compile(r"\{n\}|.*\{\d+\}.*")
_SYSTEM_FOLDER = re.compile(
    r"|/(?:bin|boot|dev|etc|home|lib|lib64|media|mnt|opt|proc|root|run|sbin|srv|sys|tmp|usr|var)"
    r"|/var/(?:backups|cache|lib|local|lock|log|mail|opt|run|spool|tmp)|/(?:home|usr)/[^/]+"
    r"|/dev/shm|/run/(?:lock|user|user/[^/]+)|/proc/(?:self|\{n\})|\.\.\.[^/]*"
)


def upwards(folder: str) -> Iterator[str]:
    """Yield a folder and each of its ancestors. The last is the root, as an empty string."""
    while folder:
        yield folder
        folder = folder.rpartition("/")[0]
    yield ""


def is_system(folder: str) -> bool:
    """Whether unrelated things share a folder, so that no wildcard should span its children."""
    return bool(_SYSTEM_FOLDER.fullmatch(folder))


def like_its_siblings(folder: str) -> str | None:
    """The shape for a folder and its similar siblings; None unless its name is generated."""
    parent, _, name = folder.rpartition("/")
    if BUCKET.fullmatch(name):
        return None if is_system(parent) else f"{parent}/{shapes.NUMBER}"
    return folder if GENERATED.fullmatch(name) and not is_system(parent) else None


def roots(folder: str) -> Iterator[str]:
    """The folders whose `**` wildcards can cover files in a given folder."""
    for above in upwards(folder):
        yield above
        if "/" in above[-3:] and (alike := like_its_siblings(above)):
            yield alike

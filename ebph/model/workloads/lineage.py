"""What stays of a workload's name across upgrades."""

import re

from ebph.model.baselines.shapes import NUMBER, escape, is_release

_VERSION = re.compile(r"\d+(?:\.\d+)+(?:[-.]?(?:rc|alpha|beta)\d+)?")
_FOLDER_VERSION = re.compile(r"(?:(?<=^v)|(?<=[a-z]-v))\d+$|(?<=-)(?:20\d{6,12}|[0-9a-f]{12,})$")


def lineage(name: str) -> str:
    """A name with its dotted versions and folders of releases folded. `svc1` is not `svc2`."""
    *folders, last = escape(name).split("/")
    folded = (NUMBER if is_release(it) else _FOLDER_VERSION.sub(NUMBER, it) for it in folders)
    return _VERSION.sub(NUMBER, "/".join([*folded, last]))

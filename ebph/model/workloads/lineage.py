"""What stays of a workload's name across upgrades."""

import re

from ebph.model.baselines.shapes import NUMBER, escape, fold_folder_version

_VERSION = re.compile(r"\d+(?:\.\d+)+(?:[-.]?(?:rc|alpha|beta)\d+)?")


def lineage(name: str) -> str:
    """A name with its dotted versions and folders of releases folded. `svc1` is not `svc2`."""
    *folders, last = escape(name).split("/")
    return _VERSION.sub(NUMBER, "/".join([*map(fold_folder_version, folders), last]))

"""The part of a workload's name that stays the same across upgrades."""

import re

from ebph.model.baselines.shapes import NUMBER, escape, fold_folder_version

_VERSION = re.compile(r"\d+(?:\.\d+)+(?:[-.]?(?:rc|alpha|beta)\d+)?")


def lineage(name: str) -> str:
    """A name with placeholders for dotted versions and release folders. `svc1` keeps its digit."""
    *folders, last = escape(name).split("/")
    return _VERSION.sub(NUMBER, "/".join([*map(fold_folder_version, folders), last]))

"""The part of a workload's name that stays the same across upgrades."""

import re

from ebph.model.baselines.shapes import NUMBER, escape, fold_folder_version, fold_store_hash

_VERSION = re.compile(r"\d+(?:\.\d+)+(?:[-.]?(?:rc|alpha|beta)\d+)?")


def lineage(name: str) -> str:
    """A name with placeholders for versions, releases and store hashes. `svc1` keeps its digit."""
    *folders, last = escape(name).split("/")
    folders = [fold_folder_version(fold_store_hash(it)) for it in folders]
    return _VERSION.sub(NUMBER, "/".join([*folders, fold_store_hash(last)]))

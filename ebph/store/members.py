"""The file that says which workload each running process is in, across a restart of the daemon.

/proc cannot always tell: a wrapper script may have given way to the real program.
"""

import os
from collections.abc import Mapping
from itertools import islice
from pathlib import Path

from ebph.host import procfs
from ebph.store.reading import DamagedError, check_length, read_start
from ebph.store.seal import seal, unseal

FILE_NAME = "members"
MAX_MEMBERS = 8192
_KIND, _VERSION = "members", 1
_MAX_BYTES = 32 << 20


def _boot() -> str:
    return procfs.read("/proc/sys/kernel/random/boot_id").decode().strip()


def encode(names_by_pid: Mapping[int, str]) -> bytes:
    """The content of the file. A process is known by its PID, its start and this boot."""
    members = [
        [pid, started, name.encode().hex()]  # a seal takes any comma for a value
        for pid, name in islice(names_by_pid.items(), MAX_MEMBERS)
        if (started := procfs.start_ticks(pid)) is not None
    ]
    return seal(_KIND, _VERSION, {"boot": _boot(), "members": members})


def read(folder: Path) -> dict[int, str]:
    """The workload of each saved process that still runs. It may raise DamagedError."""
    path = folder / FILE_NAME
    if not os.path.lexists(path):
        return {}
    content = read_start(path, _MAX_BYTES)
    check_length(len(content), _MAX_BYTES)
    fields = unseal(_KIND, _VERSION, content)
    if fields.get("boot") != _boot():
        return {}
    try:
        members = [(int(pid), at, bytes.fromhex(it).decode()) for pid, at, it in fields["members"]]
        return {pid: name for pid, at, name in members if procfs.start_ticks(pid) == at}
    except (KeyError, TypeError, ValueError, OverflowError, OSError):
        raise DamagedError("it does not hold a list of processes") from None

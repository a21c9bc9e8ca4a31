"""The folders that a systemd unit declares as its own."""

import os
import subprocess
from contextlib import suppress

_SYSTEMCTL_SECONDS = 4
_DECLARED = {
    "StateDirectory": ("/var/lib", "/var/lib/private"),
    "CacheDirectory": ("/var/cache", "/var/cache/private"),
    "LogsDirectory": ("/var/log", "/var/log/private"),
    "RuntimeDirectory": ("/run",),
}
DECLARABLE = tuple(f"{top}/" for tops in _DECLARED.values() for top in tops)
"""The folders beneath which a unit can declare its own."""


def parse_declared(text: str) -> tuple[str, ...]:
    """The folders in the output of `systemctl show`."""
    rows = (line.partition("=") for line in text.splitlines())
    return tuple(
        f"{top}/{name}"
        for key, _, names in rows
        for name in names.split()
        for top in _DECLARED.get(key, ())
    )


def declared_folders(unit: str) -> tuple[str, ...]:
    """The folders that a unit declares as its own. Without systemd there are none."""
    command = "/usr/bin/systemctl", "show", f"--property={','.join(_DECLARED)}", "--", unit
    with suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(
            command, input=b"", capture_output=True, env={}, timeout=_SYSTEMCTL_SECONDS
        )
        return parse_declared(os.fsdecode(done.stdout))
    return ()

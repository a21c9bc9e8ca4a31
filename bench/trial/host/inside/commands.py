"""How the driver acts on the guest: by a command of its own, or through a login."""

import shlex
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

EXCHANGE = Path("/exchange")
RESULTS = EXCHANGE / "results"
PATIENCE_SECONDS = 600
_SSH = (
    *("ssh", "-F", "/dev/null", "-i", "/opt/trial/key", "-oBatchMode=yes"),
    "-oUserKnownHostsFile=/opt/trial/known_hosts",
)


def run(*command: object, check: bool = True) -> str:
    """The output of a command. If it fails, the error has all that it printed."""
    result = subprocess.run(
        [str(word) for word in command],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
        timeout=PATIENCE_SECONDS,
    )
    if check and result.returncode:
        raise RuntimeError(f"{command} failed: {result.stdout}{result.stderr}")
    return result.stdout


def log_in(line: str, *, terminal: bool = False, check: bool = True) -> str:
    """Run a line as the administrator over ssh: as a remote command, or in a terminal's shell."""
    if terminal:
        shell = f"TERM=xterm PAGER=cat bash -lic {shlex.quote(line)}"
        return run(*_SSH, "-tt", "admin@127.0.0.1", shell, check=check)
    return run(*_SSH, "admin@127.0.0.1", line, check=check)


def wait_for(condition: Callable[[], object]) -> None:
    """Poll until a condition holds."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {condition}")
        time.sleep(0.5)

"""How the driver acts on the guest: by a command of its own, or through a login."""

import shlex
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from ebph.client import Client

EXCHANGE = Path("/exchange")
RESULTS = EXCHANGE / "results"
PATIENCE_SECONDS = 600
_BOOTS = Path("/opt/trial/boots")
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


def log_in(line: str, *, terminal: bool = False, check: bool = True, user: str = "admin") -> str:
    """Run a line as an administrator over ssh: as a remote command, or in a terminal's shell."""
    if terminal:
        shell = f"TERM=xterm PAGER=cat bash -lic {shlex.quote(line)}"
        return run(*_SSH, "-tt", f"{user}@127.0.0.1", shell, check=check)
    return run(*_SSH, f"{user}@127.0.0.1", line, check=check)


def wait_for(condition: Callable[[], object]) -> None:
    """Poll until a condition holds."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {condition}")
        time.sleep(0.5)


def running_daemon() -> Client:
    """A client of the daemon. If that has failed, this waits for systemd to restart it."""
    wait_for(lambda: run("systemctl", "is-active", "ebphd", check=False).strip() == "active")
    return Client()


def begin_boot() -> int:
    """Wait until the guest is up, and return which of its boots this is, from 1."""
    boot = int(_BOOTS.read_text()) + 1 if _BOOTS.exists() else 1
    _BOOTS.write_text(str(boot))
    state = run("systemctl", "is-system-running", "--wait", check=False).strip()
    print(f"boot {boot} is {state}", flush=True)
    return boot


def reboot() -> None:
    """Have the administrator reboot the guest. This does not return."""
    log_in("sudo systemctl reboot", check=False)  # the connection may end before the command
    signal.pause()

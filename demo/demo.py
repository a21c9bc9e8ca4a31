"""`make demo`: a real daemon on a scratch root, watching only this script's children."""

import http.client
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

HOME = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(HOME))

from ebph.client import Client  # noqa: E402
from ebph.errors import EbphError, run_command  # noqa: E402
from ebph.paths import Paths  # noqa: E402

PATIENCE_SECONDS = 30
LOG_LINES = 8
INCIDENT_LINES = 28
SERVICE = str(HOME / "demo/service.py")


def say(text: str) -> None:
    """Begin a step."""
    print(f"\n== {text}", flush=True)


def show(*command: str) -> None:
    """Run a command in plain view."""
    print(f"$ {shlex.join([os.path.basename(command[0]), *command[1:]])}", flush=True)
    if subprocess.run(command, check=False).returncode:
        raise EbphError(f"{os.path.basename(command[0])} failed")


def show_beginning(most: int, *command: str) -> None:
    """Run a command, and show only its first lines."""
    print(f"$ {shlex.join(command)} | head -{most}", flush=True)
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if result.returncode:
        raise EbphError(f"{command[0]} failed")
    print("\n".join(result.stdout.splitlines()[:most]))


def quietly(command: list[str]) -> None:
    """Run a command for its system calls alone."""
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)


def status_of(command: list[str]) -> str:
    """The status of a program's profile."""
    return str(Client().request("inspect", path=command[0])["status"])


def wait_for(what: str, condition: Callable[[], bool]) -> None:
    """Poll until something has happened."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise EbphError(f"gave up waiting for {what}")
        time.sleep(0.05)


def train(command: list[str]) -> None:
    """Run a program until its profile freezes."""
    for runs in range(1, 100):
        quietly(command)
        if status_of(command) == "frozen":
            print(f"{os.path.basename(command[0])}: frozen after {runs} runs")
            return
    raise EbphError(f"{command[0]} never settled")


def warnings() -> list[str]:
    """The log's warnings so far."""
    Client().request("status")  # the daemon passes on waiting events before it answers
    lines = (Paths().logs / "ebph.log").read_text().splitlines()
    return [line for line in lines if " WARNING: Anomalies " in line]


def tour_profiles(example: str) -> None:
    """Train two programs, wait, provoke anomalies and show them."""
    usual = [[example], [shutil.which("ls") or "/bin/ls", str(HOME / "bpf")]]
    say("Run each program as usual, until it stops showing anything new")
    for command in usual:
        train(command)

    say("Wait: after normal_wait a frozen profile turns normal by itself")
    wait_for("normal profiles", lambda: all(status_of(command) == "normal" for command in usual))
    show("ebph-ps", "-p")

    say("Run them as usual again")
    for command in usual:
        quietly(command)
    print(f"{len(warnings())} warnings in the log")

    say("Now make them do something new")
    for command, novelty in zip(usual, ("please", "-l"), strict=True):
        print(f"$ {os.path.basename(command[0])} {novelty} > /dev/null")
        quietly([*command, novelty])
    show("ebph-ps", "-p")

    lines = warnings()
    say(f"The first {LOG_LINES} of the log's {len(lines)} warnings")
    print("\n".join(lines[:LOG_LINES]))
    say("The same, as an administrator would read it")
    show("ebph-admin", "incidents")
    show("ebph-admin", "incident", str(Client().incidents()[0]["id"]))
    if not all(any(f"({name} " in line for line in lines) for name in ("anomaly", "ls")):
        raise EbphError("an anomaly went unreported")


def fetch(port: int, path: str) -> str:
    """A page of the demo's service."""
    with closing(http.client.HTTPConnection("127.0.0.1", port, PATIENCE_SECONDS)) as connection:
        connection.request("GET", path)
        return connection.getresponse().read().decode()


def is_watched_after_use(port: int) -> bool:
    """Use the service once, and tell whether every kind of its baseline is watching."""
    fetch(port, "/")
    return set(Client().baseline(SERVICE)["baseline"].values()) == {"watching"}


def incident_with_shell() -> int | None:
    """The number of the incident that tells of both the decoy and the shell, once there is one."""
    for incident in Client().incidents():
        objects = [access["object"] for access in incident["accesses"]]
        if os.path.realpath("/bin/sh") in objects and any("decoy" in each for each in objects):
            return incident["id"]
    return None


def tour_baselines(folder: Path) -> None:
    """Let a service's baseline settle, then have the service depart from it."""
    folder.mkdir()
    (folder / "notes.txt").write_text("Buy milk.\n")
    (folder / "decoy.key").write_text("Not a real key.\n")
    say("Now a small web service, with two seconds' wait for its baseline in place of a day's")
    show("ebph-admin", "set", "baseline_wait", "2s")
    pipe = subprocess.PIPE
    with subprocess.Popen([SERVICE, folder], stdin=pipe, stdout=pipe) as service:
        if not (service.stdout and (line := service.stdout.readline())):
            raise EbphError("the service did not start")
        port = int(line)
        say("Use it as usual: with nothing new for that long, its baseline is watched by itself")
        wait_for("a baseline that is watched", lambda: is_watched_after_use(port))
        show("ebph-admin", "baseline", SERVICE)

        say("Ask for its hidden page, which reads a decoy key and starts a shell")
        print(f"GET http://127.0.0.1:{port}/support\n{fetch(port, '/support')}", end="")
        wait_for("the service's incident", lambda: incident_with_shell() is not None)
        show_beginning(INCIDENT_LINES, "ebph-admin", "incident", str(incident_with_shell()))


def main() -> None:
    """Run the tours between a start and a stop."""
    os.environ["PATH"] = f"{HOME / 'bin'}:{os.environ['PATH']}"
    with tempfile.TemporaryDirectory(prefix="ebph-demo-") as root:
        os.environ["EBPH_ROOT"] = root
        say(f"Start a daemon in {root}, with three seconds' wait in place of a week's")
        settings = ["--set", "normal_wait=3s", "--set", f"exclude=*/python3*,{HOME}/bin/*"]
        show("ebphd", "start", "--under", str(os.getpid()), *settings)
        try:
            tour_profiles(os.path.abspath(sys.argv[1]))
            tour_baselines(Path(root, "notes"))
        finally:
            say("Clean up")
            show("ebphd", "stop")


if __name__ == "__main__":
    sys.exit(run_command("demo", main))

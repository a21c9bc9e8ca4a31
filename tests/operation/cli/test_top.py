"""ebph-top in a real terminal, against a real daemon."""

import json
import os
import re
from contextlib import contextmanager

import pytest

from ebph.cli.top.baseline import MAX_LINES, baseline_text
from ebph.model.baselines.access import KINDS
from ebph.text import amount
from tests.containers import container
from tests.harness import BIN, PYTHON, assert_one_line, at_pause, run, running, wait_for
from tests.operation.reader import reader
from tests.services import Service


class Terminal:
    def __init__(self, folder):
        self._tmux = "tmux", "-u", "-f", os.devnull, "-S", folder / "tmux"

    def tmux(self, *arguments):
        return run(*self._tmux, *arguments).stdout

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def shows(self, *texts, gone=None):
        """Wait until the screen has all these texts or compiled patterns, and lacks `gone`.

        A capture can hold the top of one frame and the rest of another, so none is returned.
        """
        patterns = [re.escape(text) if isinstance(text, str) else text for text in texts]

        def is_shown():
            self._screen = screen = self.tmux("capture-pane", "-p")
            return all(re.search(it, screen) for it in patterns) and not (gone and gone in screen)

        try:
            wait_for(is_shown)
        except AssertionError:
            pytest.fail(f"{texts} are not on this screen:\n{self._screen}")


@contextmanager
def top(daemon, folder, width, height, *variables):
    terminal = Terminal(folder)
    # readline, which pytest imports, exports a size that would override the terminal's.
    command = "env", "-uCOLUMNS", "-uLINES", *variables, BIN / "ebph-top", "--root", daemon.root
    terminal.tmux(
        "new-session", "-d", "-x", width, "-y", height, *command, ";", "set", "status", "off"
    )
    try:
        yield terminal
    finally:
        terminal.tmux("kill-server")


@pytest.mark.parametrize("looks", [(80, 24, "NO_COLOR=1"), (140, 45)], ids=["small", "large"])
def test_triage(own, program, tmp_path, looks):
    play = program("play", "[red]\x1b[2J")
    own.start(response="enforce", response_severity="low", delay_factor=10**6, max_delay="1h")
    own.train(play, 39, ".", ".")
    with running(play, 39, ".", 41, ".") as process, top(own, tmp_path, *looks) as terminal:
        at_pause(process)
        terminal.shows("calls/s", "processes protected", "0 losses", "[red]\\x1b[2J", "r release")
        process.stdin.write(b".")
        terminal.press("/", str(process.pid), "Enter")
        terminal.shows("HELD", "1 shown", "1 held")
        terminal.press("r")
        terminal.shows("Released 1 held")
        own.set(response="off")

        terminal.press("3")
        terminal.shows("high", "called socket")
        terminal.press("Enter")
        terminal.shows("Reason:", "Ancestry:", "socket(AF_UNSPEC")
        terminal.press("h")
        terminal.shows("X in an incident", re.compile(r"(?m)^ +socket +\d+ [ ░▒▓█+]*X"))
        terminal.press("Escape")
        terminal.shows("Reason:")
        terminal.press("a")
        terminal.shows("y yes")
        terminal.press("n")
        terminal.shows(gone="y yes")
        assert not own.incidents(play)[0]["accepted"]
        terminal.press("a")
        terminal.shows("y yes")
        terminal.press("y")
        wait_for(lambda: own.incidents(play)[0]["accepted"])

        terminal.press("2")
        terminal.shows("CALLS↓")
        terminal.press("s", "S")
        terminal.shows("ANOMALIES↑")
        terminal.press("/", "2j", "Enter")
        terminal.shows("1 shown", "bin/[red]")
        for key, asks, status in (
            ("l", False, "locked"),
            ("l", False, "normal"),
            ("t", True, "training"),
            ("n", True, "normal"),
        ):
            terminal.press(key)
            if asks:
                terminal.shows("y yes")
                terminal.press("y")
                terminal.shows(gone="y yes")
            wait_for(lambda status=status: own.inspect(play)["status"] == status)

        own.stop()
        terminal.shows("WAITING FOR THE DAEMON")
        own.start()
        terminal.shows("calls/s", "1 shown")


def test_a_workload_from_learning_to_an_accepted_incident(daemon, tmp_path):
    script = tmp_path / "[b]\x1b[2J{id}"

    def reads():
        return daemon.client.baseline(str(script))["baseline"]["read"]

    with reader(script) as read, top(daemon, tmp_path, 80, 24) as terminal:
        read(tmp_path / "usual.txt")
        terminal.shows("calls/s", "WORKLOAD")
        terminal.press("/", "2j{id}", "Enter")
        terminal.shows("1 shown", "[b]\\x1b[2J{id}")
        terminal.press("4")
        terminal.shows("[4 Workloads]")
        terminal.press("/", "2j{id}", "Enter")
        terminal.shows("1 shown", "[b]\\x1b[2J{id}", "tree", "learning   all")
        terminal.press("h")
        terminal.shows("This has no profile")
        terminal.press("Enter")
        terminal.shows("Workload ", "run        learning. It is watched after")
        terminal.press("n")
        terminal.shows("Watch ", "y yes")
        terminal.press("y")
        terminal.shows("run        watching", gone="learning.")

        read(tmp_path / "[i]\x1b[2J.key")
        terminal.press("3")
        terminal.shows("[3 Incidents]")
        terminal.press("/", "2j{id}", "Enter")
        terminal.shows("1 shown", "high", "  read …/[i]\\x1b[2J.key")
        terminal.press("Enter")
        terminal.shows("Reason:", "Workload:")
        terminal.press("b")
        terminal.shows("New accesses", "2J.key", "once, at ")
        terminal.press("Escape")
        terminal.shows("Reason:")
        terminal.press("a")
        terminal.shows("accesses", "y yes", gone="pairs")
        terminal.press("y")
        wait_for(lambda: not daemon.client.baseline(str(script))["departures"])

        for status in ("locked", "watching"):
            terminal.press("l")
            wait_for(lambda status=status: reads() == status)
        terminal.press("t")
        terminal.shows("y yes")
        terminal.press("y")
        wait_for(lambda: reads() == "learning")


def test_an_incident_of_a_program_without_a_profile(daemon, tmp_path):
    script = tmp_path / "unprofiled"
    daemon.set(exclude=f"{PYTHON},{script}")
    with reader(script) as read, top(daemon, tmp_path, 140, 45) as terminal:
        daemon.client.change_workload("normalize", str(script))
        read(tmp_path / "decoy.key")
        [incident] = [each for each in daemon.client.incidents() if each["workload"] == str(script)]
        assert incident["key"] == "0"
        terminal.shows("calls/s")
        terminal.press("3")
        terminal.shows("[3 Incidents]", "COUNT")
        terminal.shows("unprofiled")
        terminal.press("/", "unprofiled", "Enter", "h")
        terminal.shows("1 shown", "This has no profile")
        terminal.press("a")
        terminal.shows("y yes")
        terminal.press("y")
        terminal.shows("  accepted  ")


def test_dismissing_accepting_all_undoing_and_muting(own, play, tmp_path):
    own.start()
    own.train(play, 39, then="lock")
    for call in (110, 102, 41):
        run(play, 39, call)

    def answer(key, question, reply, *states):
        terminal.press(key)
        terminal.shows(question, "   n no")
        terminal.press(reply)
        terminal.shows(gone="   n no")
        wait_for(lambda: tuple(it["state"] for it in own.incidents(play)) == states)

    with top(own, tmp_path, 80, 24) as terminal:
        terminal.shows("calls/s")
        terminal.press("3")
        terminal.shows("3 shown", "d dismiss", "m mute")
        answer("d", "This incident is HIGH", "y", "open", "open", "dismissed")
        terminal.press("o")
        terminal.shows("2 open")
        answer("A", "getppid after getpid", "y", "accepted", "accepted", "dismissed")
        terminal.press("o", "/", "getuid", "Enter")
        terminal.shows("1 shown", "accepted")
        answer("u", "Reopen incident 2", "y", "accepted", "open", "dismissed")
        answer("m", "Mute the program", "d", "accepted", "open", "dismissed")
        [mute] = wait_for(own.client.mutes)
        assert (mute["program"], round(mute["until"] - mute["since"])) == (str(play), 86400)
        terminal.press("5")
        terminal.shows("[5 Mutes]", "1 shown", "/play")
        terminal.press("Enter", "a", "l", "b", "u")
        terminal.shows("0 shown")
        assert not own.client.mutes()


def test_the_page_of_a_large_and_hostile_baseline_is_bounded_and_harmless():
    name = "/" + "\nrun\x1b[2J" * 20
    access = {"kind": "read", "object": name, "refused": True, "count": 2, "incident": None}
    many = [access | {"last_time": 0}] * (MAX_LINES + 7)
    baseline = {"name": name, "kind": "tree", "processes": 0, "created": 0, "response": "off"}
    baseline |= {"baseline": dict.fromkeys(KINDS, "watching"), "entries": many, "departures": many}
    lines = baseline_text(baseline, 80).plain.splitlines()
    assert all(line.isprintable() and len(line) < 80 for line in lines)
    assert sum(line.startswith("run") for line in lines) == 1
    assert sum("and 7 more" in line for line in lines) == 2


def test_top_status_the_metrics_and_the_log_agree_on_losses(own, play, tmp_path):
    own.start(event_burst=50, event_rate=1)
    own.train(play, 39, then="lock")
    run(play, "[1000", 110, "]")
    count = own.counter("anomalies_limited")
    assert count > 0
    with top(own, tmp_path, 80, 24) as terminal:
        terminal.shows(f"| {amount(count)} losses, harmless")
    line = rf"^Losses: +{count}, but no incident was missed$"
    assert re.search(line, own.admin("status").stdout, re.MULTILINE)
    assert f'ebph_losses_total{{kind="anomalies_limited"}} {count}.0' in own.admin("metrics").stdout
    own.stop()
    assert sum(warning.get("count", 0) for warning in own.events("warning")) == count


def test_without_a_terminal(daemon):
    assert_one_line(daemon.command("ebph-top", check=False), 2, "needs a terminal")
    everything = json.loads(daemon.command("ebph-top", "--json").stdout)
    assert everything["status"]["monitoring"]
    assert isinstance(everything["workloads"], list)


def test_a_container_has_a_column_and_is_found_by_its_names(own, play, tmp_path):
    own.start(runtime_folders=tmp_path)
    with top(own, tmp_path, 140, 45) as terminal:
        terminal.shows("WORKLOAD", gone="CONTAINER")
        with container(tmp_path, name="[red]app") as (_, enter), running(*enter, play, "."):
            terminal.press("/", "web:1")
            terminal.shows("CONTAINER", "shop/web ", "shop/web-0/[red]app")


def test_the_weeks_changes(own, tmp_path):
    own.start()
    with Service(own, tmp_path / "app-1.0/app.py") as old:
        old.normalize()
    with Service(own, tmp_path / "app-1.1/app.py"), top(own, tmp_path, 140, 24) as terminal:
        terminal.shows("calls/s")
        terminal.press("6")
        terminal.shows("[6 Changes]", "1 shown", "began with the baseline", "it is a new version")
        terminal.press("Enter")
        terminal.shows("Workload ", "watching")

"""Each command of the life cycle, in each status: a success that did nothing says so."""

import pytest

from ebph.errors import EbphError
from tests.harness import assert_one_line, run

COMMANDS = ["normalize", "tolerize", "sensitize", "reset", "lock", "unlock"]
WAYS = {
    "empty": ["reset"],
    "training": [],
    "normal": ["normalize"],
    "tolerized": ["normalize", "tolerize"],
    "locked": ["lock"],
}


def standing(daemon, play):
    profile = daemon.inspect(play)
    return profile["status"], profile["train"], profile["test"]


@pytest.mark.parametrize("way", WAYS)
def test_a_command_changes_something_or_says_that_it_did_not(daemon, program, way):
    for command in COMMANDS:
        play = program("play", command)
        run(play, 39)
        for step in WAYS[way]:
            daemon.ask(step, play)
        before = standing(daemon, play)
        try:
            remarks = daemon.ask(command, play)["message"].partition("; ")[2]
        except EbphError:
            assert standing(daemon, play) == before
            continue
        admitted = "nothing was" in remarks or "it had no pairs" in remarks
        assert admitted == (standing(daemon, play) == before), (command, remarks)


def test_sensitize_refuses_a_locked_profile_that_has_nothing_to_forget(daemon, play):
    daemon.train(play, 39, then="lock")
    run(play, 39, 110)
    assert_one_line(daemon.admin("sensitize", play, check=False), 1, "locked", "nothing to forget")
    assert daemon.ask("lock", play)["status"] == "locked"


def test_sensitize_forgets_what_was_learnt_before_the_lock(daemon, play):
    daemon.train(play, 39)
    run(play, 39, 110)
    assert "lacks the 5 pairs" in daemon.ask("lock", play)["message"]
    assert "forgot 5 pairs" in daemon.ask("sensitize", play)["message"]
    status, train, test = standing(daemon, play)
    assert (status, train) == ("locked", test)


@pytest.mark.parametrize("command", ["normalize", "lock"])
def test_checking_against_no_pairs_comes_with_a_warning(daemon, play, command):
    daemon.train(play, 39, then="reset")
    assert "every call will be an anomaly" in daemon.ask(command, play)["message"]

"""Replay of strace's output against the kernel side, for the same run of a real program."""

import json

import pytest

from ebph.model.pairs import named
from ebph.store.directory import read_file
from tests.harness import BIN, run

USUAL = [39, "(", 110, "(", 102, ")", ")", "{", 104, "{", 39, "}", "}", *[39, 110] * 20]
UNUSUAL = [39, 107, "(", 108, ")", 39, "{", *[39, 110] * 70, 107, "}", 110]


def traced(path, manner, *command):
    if manner == "file":
        run("strace", "-f", "-tt", "-T", "-o", path, *command)
    else:
        path.write_text(run("strace", "-f", *command).stderr)
    return path


@pytest.mark.parametrize("manner", ["file", "terminal"])
def test_replay_learns_and_scores_what_the_kernel_does(daemon, play, tmp_path, manner):
    daemon.set(detectors="combined")
    usual = traced(tmp_path / "usual", manner, play, *USUAL)
    key = daemon.ask("lock", play)["key"]
    daemon.ask("save")
    run(BIN / "ebph-replay", "train", usual, "-o", tmp_path / "profile")
    replayed, saved = (
        read_file(path).pairs for path in (tmp_path / "profile", daemon.paths.profiles / key)
    )
    assert named(replayed.sets()[1]) == named(saved.sets()[1])
    assert replayed.trigrams == saved.trigrams != b""

    unusual = traced(tmp_path / "unusual", manner, play, *UNUSUAL)
    options = "--profile", daemon.paths.profiles / key, "--detector", "combined", "--json"
    rows = json.loads(run(BIN / "ebph-replay", "check", unusual, *options).stdout)
    offline, live = (
        sorted([each[name] for name in ("sequence", "pairs", "lfc", "score")] for each in it)
        for it in (rows, daemon.events("anomaly", play))
    )
    assert offline == live != []

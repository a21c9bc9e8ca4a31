"""How commands find a profile, and what they say when it is not what it seems."""

import json
import re
import shutil

import pytest

from tests.harness import PYTHON, assert_one_line, at_pause, built, run, running


def shown_name(daemon, key):
    lines = daemon.command("ebph-ps", "-p").stdout.splitlines()
    return next(line.split()[1] for line in lines if line.split()[0] == key)


@pytest.mark.parametrize(
    "name",
    [
        "off-the-path",
        "a-name-too-long-for-its-column",
        "tab\tbed",
        "not-utf-8-at-an\udcffend",
        "\udcfe\u200b",
    ],
    ids=ascii,
)
def test_a_name_that_ps_shows_is_a_target(daemon, program, name):
    key = daemon.train(program("play", name), 39)["key"]
    answer = daemon.admin("inspect", shown_name(daemon, key), "--json")
    assert json.loads(answer.stdout)["key"] == key


def test_every_command_takes_such_a_name(daemon, program, tmp_path):
    play = program("play", "for-every-command")
    run(play, 39)
    for command in (["lock"], ["response", "audit"], ["export", "-o", tmp_path / "out"]):
        daemon.admin(*command, play.name)
    profile = daemon.inspect(play)
    assert (profile["status"], profile["own_response"]) == ("locked", "audit")


def test_the_nameless_profile_is_a_target(daemon, play):
    with open(play, "rb") as file:
        play.unlink()
        run(f"/proc/self/fd/{file.fileno()}", 39, pass_fds=[file.fileno()])
    assert (
        json.loads(daemon.admin("inspect", "(nameless)", "--json").stdout)["comm"] == "(nameless)"
    )


def test_an_ambiguous_name_lists_the_candidates(daemon, program):
    twins = [program("play", f"{folder}/twin") for folder in "ab"]
    keys = [daemon.train(twin, 39)["key"] for twin in twins]
    assert_one_line(daemon.admin("delete", "twin", check=False), 1, *twins, *keys, "--key")


def test_an_excluded_program_is_said_to_be(daemon, program):
    play, unrun = program("play", "shunned"), program("play", "shunned-too")
    with running(play, ".") as process:
        at_pause(process)
        key = daemon.inspect(play)["key"]
        daemon.set(exclude=f"{PYTHON},*/shunned*")
        targets = [play], [unrun], ["shunned"], ["--key", key], ["--tid", process.pid]
        for command in (*(["inspect", *each] for each in targets), ["lock", play]):
            assert_one_line(daemon.admin(*command, check=False), 1, "is excluded", "*/shunned*")


def test_a_training_profile_is_promised_no_date(daemon, play):
    daemon.set(normal_wait="90s", normal_factor=200_000)
    run(play, 39)
    for settle_on, words in (("auto", "after 99,995 more"), ("pairs", "After 999,996 more")):
        daemon.set(settle_on=settle_on)
        outlook = daemon.inspect(play)["outlook"]
        assert words in outlook
        assert not re.search(r"\d\d:\d\d", outlook)


def test_the_outlook_says_what_keeps_a_profile_idle(daemon, play, tmp_path):
    key = daemon.train(play, 39, then="lock")["key"]
    daemon.ask("off")
    assert "Monitoring is off" in daemon.inspect(play)["outlook"]
    daemon.ask("on")
    (tmp_path / "new").write_bytes(play.read_bytes() + b"new")
    (tmp_path / "new").chmod(0o755)
    (tmp_path / "new").replace(play)
    assert "replaced by one that has not run" in daemon.inspect(play)["outlook"]
    run(play, 39)
    assert "replaced" not in daemon.inspect(play)["outlook"]
    assert "only processes that still run" in daemon.ask("inspect", key=key)["outlook"]
    assert "has been replaced" in daemon.ask("unlock", key=key)["message"]


def test_the_outlook_of_an_import_that_waits(daemon, play, tmp_path):
    play.write_bytes(built("play").read_bytes() + bytes(tmp_path))
    daemon.train(play, 39)
    daemon.admin("export", play, "-o", tmp_path / "out")
    daemon.ask("delete", play)
    shutil.rmtree(play.parent)
    [row] = daemon.ask("import", files=[f"{tmp_path}/out"])["profiles"]
    assert "until a file with its content" in daemon.ask("inspect", key=row["key"])["outlook"]

"""`lock` and its like, with several targets."""

import json

import pytest

from ebph.cli.profiles.several import MAX_TARGETS
from tests.harness import assert_one_line, run
from tests.services import Service


@pytest.fixture
def tools(program):
    tools = [program("play", f"tool{n}") for n in range(3)]
    for tool in tools:
        run(tool, 39)
    return tools


def statuses(daemon, tools):
    return [daemon.inspect(tool)["status"] for tool in tools]


def test_targets_of_every_kind_can_be_mixed(daemon, tools, tmp_path):
    with Service(daemon, tmp_path / "service.py") as service:
        key = daemon.inspect(tools[2])["key"]
        said = daemon.admin("lock", *tools[:2], "--key", key, "--workload", service.name).stdout
        assert statuses(daemon, tools) == ["locked"] * 3
        assert set(service.baseline()["baseline"].values()) == {"locked"}
        service.ask("unlock")
    for line, name in zip(said.splitlines(), [*tools, service.name], strict=True):
        assert line.startswith("After lock") and str(name) in line
    assert all(daemon.events("command", tool) for tool in tools)


def test_a_target_that_is_not_found_changes_nothing(daemon, tools):
    result = daemon.admin("lock", tools[0], "/no/such", tools[1], "/nor\x1b", check=False)
    assert_one_line(result, 1, "nothing was changed", "/no/such", "/nor\\x1b")
    result = daemon.admin("lock", tools[0], "--key", "twelve", check=False)
    assert_one_line(result, 2, "nothing was changed", "twelve")
    result = daemon.admin("lock", *[tools[0]] * (MAX_TARGETS + 1), check=False)
    assert_one_line(result, 2, "up to 1,000")
    assert statuses(daemon, tools) == ["training"] * 3


def test_a_target_that_refuses_is_named_and_the_rest_are_done(daemon, tools):
    daemon.admin("lock", tools[0], tools[2])
    result = daemon.admin("unlock", "--json", *tools, check=False)
    assert_one_line(result, 1, "done for 2 of 3 targets", f"failed for {tools[1]}")
    first, second, third = json.loads(result.stdout)["targets"]
    assert first["result"]["status"] == third["result"]["status"] == "normal"
    assert (second["target"], second["ok"]) == (str(tools[1]), False)
    assert "is not locked" in second["message"]
    assert statuses(daemon, tools) == ["normal", "training", "normal"]


def test_a_profile_that_is_named_twice_is_changed_once(daemon, tools):
    key = daemon.inspect(tools[0])["key"]
    assert daemon.admin("delete", tools[0], tools[1], "--key", key).stdout.count("Deleted") == 2


def test_response_takes_several_and_leaves_the_setting(daemon, tools):
    daemon.admin("response", "audit", *tools[:2])
    assert [daemon.inspect(it)["own_response"] for it in tools] == ["audit", "audit", "default"]
    assert daemon.status()["response"] == "off"


def test_with_no_daemon_the_status_is_3(own):
    assert_one_line(own.admin("lock", "/a", "/b", check=False), 3, "no daemon")

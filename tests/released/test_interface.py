"""A program written against a release keeps working. See capture.py for how one is pinned."""

import importlib.util
import re

import pytest

from ebph.settings.fields import Settings
from tests.harness import HOME
from tests.released import command_lines, python_api, scenario
from tests.released.facts import RELEASES, breaches, pinned, shape

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)

# The names that were removed on purpose, as CHANGELOG.md spells them, and the breaches they excuse.
REMOVED = {
    "`ebph.replies`": r"ebph\.replies\.\w+ is gone",
    "`Client.events`": r"ebph\.client\.Client\.events is gone",
    "`export --no-baselines`": r"ebph-admin export has lost `--no-baselines`",
    "a baseline's row in `diff --json`": (
        r"ebph-admin diff --workload has lost `\[\]\.(paths|statuses|only_first|only_second)\b.*"
    ),
    "one-ID `accept`": (
        r"(ebph-admin accept has lost `|accept has lost `result\.)"
        r"(id|key|comm|path|pairs|workload|accesses)\b.*"
    ),
}


def assert_kept(release, part, today):
    """Fail with a list of what one part of a release's interface has lost, apart from REMOVED."""
    released = pinned(release, part)
    assert released, f"nothing was captured of {part}"
    lines = [
        line
        for line in breaches(released, today)
        if not any(re.fullmatch(pattern, line) for pattern in REMOVED.values())
    ]
    assert not lines, "\n".join([f"This breaks release {release.name}:", *lines])


@pytest.fixture(scope="module")
def commands(tmp_path_factory):
    return command_lines.describe(HOME, tmp_path_factory.mktemp("help"))


@pytest.fixture(scope="module")
def observed(tmp_path_factory):
    return scenario.describe(HOME, tmp_path_factory.mktemp("scenario"))


def test_a_release_is_pinned():
    assert "367f1e6" in [release.name for release in RELEASES]


@pytest.mark.parametrize("name", REMOVED)
def test_the_changelog_mentions_what_was_removed(name):
    assert name in (HOME / "CHANGELOG.md").read_text()


@each_release
def test_commands_and_flags_are_kept(release, commands):
    assert_kept(release, "commands", commands)


@each_release
@pytest.mark.parametrize("part", ["socket", "outputs", "events", "metrics", "exits"])
def test_what_a_running_ebph_says_is_kept(release, part, observed):
    assert_kept(release, part, observed[part])


@each_release
def test_settings_keep_their_defaults_but_for_two(release, observed):
    """The old default of each of the two can still be chosen."""
    today = dict(observed["settings"])
    changed = [("settle_on", "pairs", "auto"), ("response_severity", "low", "medium")]
    for name, old, new in changed:
        assert today[name] == [f'default "{new}"']
        assert getattr(Settings().changed({name: old}), name) == old
        today[name] = [*today[name], f'default "{old}"']
    assert_kept(release, "settings", today)


@each_release
@pytest.mark.parametrize("module", python_api.MODULES)
def test_python_names_are_kept(release, module):
    names = {subject.split(".")[2] for subject in pinned(release, module)}
    exists = importlib.util.find_spec(f"ebph.{module}")
    assert_kept(release, module, python_api.describe(HOME, module, names) if exists else {})


def test_only_a_loss_or_a_new_demand_is_a_breach():
    released = {"reply": shape([{"rows": [{"id": 1, "share": 0.5, "at": None}]}])}
    grown = {"rows": [{"id": 1, "share": 1, "at": 2.5, "more": ""}]}
    assert breaches(released, {"reply": shape([grown]), "other": []}) == []
    assert breaches(released, {"reply": shape([{"rows": [{"id": "1", "share": 0.5}]}])}) == [
        "reply has lost `rows[].at`",
        "reply has lost `rows[].id: integer`",
    ]
    assert breaches(released, {}) == ["reply is gone"]
    assert breaches({"save": ["needs -o"]}, {"save": ["needs -f"]}) == ["save now needs -f"]

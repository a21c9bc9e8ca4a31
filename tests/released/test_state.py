"""Today's daemon opens all that a release stored, and gives the answers that the release gave."""

import functools

import pytest

from tests.harness import HOME
from tests.released import probes, state
from tests.released.facts import RELEASES
from tests.released.unpacking import has_baselines


def for_releases(releases):
    return pytest.mark.parametrize("release", releases, ids=lambda release: release.name)


each_release = for_releases(RELEASES)
each_with_baselines = for_releases([*filter(has_baselines, RELEASES)])


@pytest.fixture(scope="module")
def probed(tmp_path_factory):
    @functools.cache
    def probe(release, restarts):
        return probes.run(HOME, tmp_path_factory.mktemp("state"), release, restarts)

    return probe


@pytest.fixture(params=[False, True], ids=["first start", "restarted"])
def today(request, release, probed):
    return probed(release, request.param)


def assert_same(release, today, *parts):
    state.assert_same(release, {part: today[part] for part in parts})


@each_release
def test_it_opens_without_a_complaint(today):
    assert today["complaints"] == []


@each_release
def test_settings_profiles_and_incidents_are_the_same(release, today):
    statuses = {profile["status"] for profile in state.recorded(release, "profiles").values()}
    assert statuses == {"training", "frozen", "normal", "locked"}
    assert_same(release, today, "settings", "profiles", "incidents")


@each_release
def test_new_incidents_go_on_after_the_last_id(release, today):
    last_id = int((release / "state/var/lib/ebpH/incidents/last-id").read_text())
    assert today["next_incident"]["id"] > last_id > max(map(int, today["incidents"]))
    assert_same(release, today, "next_incident")


@each_with_baselines
def test_baselines_are_the_same(release, today):
    workloads = state.recorded(release, "workloads").values()
    statuses = {status for row in workloads for status in row["baseline"].values()}
    assert statuses == {"learning", "watching", "locked", "open"}
    assert_same(release, today, "workloads", "baselines", "incident_list")


@each_with_baselines
def test_a_running_process_stays_in_its_workload(release, today):
    assert today["members"][state.WRAPPER] == 1
    assert_same(release, today, "members")


@each_with_baselines
def test_mutes_last_until_their_time_is_over(release, today):
    assert_same(release, today, "mutes")
    assert [mute["id"] for mute in today["mutes"]] == [1, 2, 3]
    assert today["new"]["mute_id"] == 6


@each_with_baselines
def test_the_report_has_the_history_of_every_log_file_once(release, today):
    report = state.recorded(release, "report")
    assert {gap["cause"] for gap in report["gaps"]} == {"off", "stopped", "died"}
    for part in ("changed_executables", "new_executables", "losses", "responses"):
        assert report[part]
    assert_same(release, today, "report")


@each_with_baselines
def test_undo_takes_back_exactly_what_the_release_taught(release, today):
    before = state.recorded(release, "before_accepts")
    for part, name in [("pairs", "locked"), ("pairs", "busy"), ("entries", state.WATCHING)]:
        assert today["before_undo"][part][name] != before[part][name]
    state.assert_same(release, {"before_accepts": today["after_undo"], "undo": today["undo"]})


@each_with_baselines
def test_open_incidents_can_be_accepted(release, today):
    taught = today["accept"]["taught"]
    assert any(each["entries"] for each in taught)
    assert any(profile["pairs"] for each in taught for profile in each["profiles"])
    assert_same(release, today, "accept")


@each_with_baselines
def test_only_what_the_release_never_saw_is_reported(today):
    assert today["new"]["accesses"] == ["/srv/data/new"]
    assert today["new"]["programs"] == ["/srv/unknown"]


@each_release
def test_assert_whole_passes_on_the_whole_state_and_notices_a_loss(release, own):
    state.unpack(release, own.root)
    own.start()
    for _ in range(2):
        state.assert_whole(release, own)
    own.ask("delete", key=state.recorded(release, "profiles")["normal"]["key"])
    with pytest.raises(AssertionError, match=r"profiles\.normal is gone"):
        state.assert_whole(release, own)

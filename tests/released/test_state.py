"""What a release stored opens whole, and gives the answers that it gave in that release."""

import json
import time

import pytest

from tests.harness import HOME
from tests.released import state
from tests.released.facts import RELEASES

# A profile's times pass through the kernel's clock on their way.
_CLOCK_SECONDS = 1


@pytest.fixture(scope="module", params=RELEASES, ids=lambda release: release.name)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def today(release, tmp_path_factory):
    return state.read(HOME, tmp_path_factory.mktemp("state"), release / "state")


def answered(release, part):
    return json.loads((release / f"answers/{part}.json").read_text())


def differences(old, new, path):
    """A line for each value of `old` that `new` lacks or changes. Objects may have more fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name, value in old.items():
            if name in new:
                yield from differences(value, new[name], f"{path}.{name}")
            else:
                yield f"{path}.{name} is gone"
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for place, (first, second) in enumerate(zip(old, new, strict=True)):
            yield from differences(first, second, f"{path}[{place}]")
    elif old != new:
        yield f"{path} was {old!r:.200} and is {new!r:.200}"


def assert_same(release, part, old, today):
    lines = list(differences(old, today.get(part), part))
    assert not lines, "\n".join([f"The state of release {release.name} reads otherwise:", *lines])


def test_it_opens_without_a_complaint(today):
    assert today["complaints"] == []


@pytest.mark.parametrize("part", ["settings", "incidents", "next_incident"])
def test_it_gives_the_same_answers(release, part, today):
    assert_same(release, part, answered(release, part), today)


def test_its_profiles_are_the_same(release, today):
    profiles = answered(release, "profiles")
    statuses = {profile["status"] for profile in profiles.values()}
    assert statuses == {"training", "frozen", "normal", "locked"}
    for profile in profiles.values():
        if profile["normal_time"]:
            profile["normal_time"] = pytest.approx(profile["normal_time"], abs=_CLOCK_SECONDS)
    last_incident = max(each["time"] for each in answered(release, "incidents").values())
    if time.time() < last_incident + 60:  # on a clock before the last save, the wait ends earlier
        del profiles["frozen"]["normal_time"]
    assert_same(release, "profiles", profiles, today)


def test_new_incidents_go_on_after_the_last_id(release, today):
    last_id = int((release / "state/var/lib/ebpH/incidents/last-id").read_text())
    assert today["next_incident"]["id"] > last_id > max(map(int, answered(release, "incidents")))

"""The tests of identity again, against the installed service with all that its unit forbids."""

import json
from pathlib import Path

import pytest

from tests.guest.inside.service import SERVICE
from tests.harness import PYTHON, run, wait_for
from tests.live.daemon.profiles.test_identity import *  # noqa: F403


@pytest.fixture(scope="module")
def service():
    """The service, whose settings and events are put back for the tests that follow."""
    events = SERVICE.paths.logs / "events.jsonl"
    settings, logged = SERVICE.paths.settings.read_text(), events.read_bytes()
    SERVICE.paths.settings.write_text(f"{settings}\nexclude = {json.dumps(PYTHON.split(','))}\n")
    SERVICE.ask("reload")
    # The test run is a service that is learning, and runs programs that it wrote.
    SERVICE.admin("mute", "--workload", "job.service", "--kind", "run", "--for", "1h")
    yield SERVICE
    for mute in SERVICE.ask("mutes"):
        SERVICE.admin("unmute", mute["id"])
    SERVICE.paths.settings.write_text(settings)
    events.write_bytes(logged)
    SERVICE.ask("reload")


@pytest.fixture
def daemon(service):
    yield service
    service.ask("reload")
    service.assert_no_faults()


@pytest.fixture
def own(daemon):
    return daemon


@pytest.mark.slow
def test_the_service_can_ask_dpkg_and_does_not_watch_that(daemon):
    def calls_of_dpkg_query():
        return sum(row["count"] for row in daemon.profiles("/usr/bin/dpkg-query"))

    factor, before = Path("/usr/bin/factor"), calls_of_dpkg_query()
    shipped, unwatched = factor.read_bytes(), daemon.counter("unwatched_calls")
    daemon.train(factor, 6)
    factor.write_bytes(shipped + b"more")
    run(factor, 6)
    [event] = wait_for(lambda: daemon.events("executable_replaced", factor))
    factor.write_bytes(shipped)
    assert (event["package"], event["provenance"]) == ("coreutils", "modified")
    assert (calls_of_dpkg_query(), daemon.counter("unwatched_calls")) == (before, unwatched)

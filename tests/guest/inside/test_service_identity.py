"""The tests of identity again, against the installed service with all that its unit forbids."""

import json

import pytest

from tests.guest.inside.service import SERVICE
from tests.harness import PYTHON
from tests.live.daemon.profiles.test_identity import *  # noqa: F403


@pytest.fixture(scope="module")
def service():
    """The service, whose settings and events are put back for the tests that follow."""
    events = SERVICE.paths.logs / "events.jsonl"
    settings, logged = SERVICE.paths.settings.read_text(), events.read_bytes()
    SERVICE.paths.settings.write_text(f"{settings}\nexclude = {json.dumps(PYTHON.split(','))}\n")
    SERVICE.ask("reload")
    yield SERVICE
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

"""The tests of identity again, against the installed service with all that its unit forbids."""

import json

import pytest

from tests.guest.inside.service import SERVICE
from tests.harness import PYTHON
from tests.live.test_identity import *  # noqa: F403


@pytest.fixture(scope="module")
def service():
    settings = SERVICE.paths.settings.read_text()
    SERVICE.paths.settings.write_text(f"{settings}\nexclude = {json.dumps(PYTHON.split(','))}\n")
    SERVICE.ask("reload")
    yield SERVICE
    SERVICE.paths.settings.write_text(settings)
    SERVICE.ask("reload")


@pytest.fixture
def daemon(service):
    yield service
    service.ask("reload")
    service.assert_no_faults()


@pytest.fixture
def own(daemon):
    return daemon

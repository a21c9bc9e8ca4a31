import pytest

from tests.harness import lent
from tests.services import Service


@pytest.fixture(scope="package")
def apart(shared, pytestconfig):
    """A daemon for these tests, whose short waits would leave every other workload watching."""
    yield shared.get(pytestconfig.option.hooks, "baselines")
    shared.kill()


@pytest.fixture
def daemon(apart):
    with lent(apart):
        yield apart


@pytest.fixture
def service(daemon, tmp_path):
    """A workload that has learnt only how to start, and is watching."""
    with Service(daemon, tmp_path / "service.py") as service:
        service.normalize()
        yield service

import pytest

from tests.services import Service


@pytest.fixture
def service(daemon, tmp_path):
    """A workload that has learnt only how to start, and is watching."""
    with Service(daemon, tmp_path / "service.py") as service:
        service.normalize()
        yield service

import pytest

from bench.receivers import Authority, MailServer, WebServer
from tests.harness import run
from tests.notifier import Notifier, own_network

MEDIUM, HIGH = 110, 41


@pytest.fixture(autouse=True)
def network():
    with own_network():
        yield


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture
def web(network, authority):
    """An HTTPS server, which is down until it is entered."""
    return WebServer(authority.server_context())


@pytest.fixture
def mail(network, authority):
    return MailServer(authority.server_context())


@pytest.fixture
def notifier(own, authority):
    return Notifier(own, authority.ca_file)


@pytest.fixture
def provoke(own, play):
    """Starts the daemon. Raises one incident for each severity that it is given."""
    own.start(evidence=False).train(play, 39, then="lock")

    def provoke(*severities):
        for severity in severities:
            run(play, {"medium": MEDIUM, "high": HIGH}[severity])

    return provoke

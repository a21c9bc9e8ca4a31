import os

import pytest

from ebph.settings.fields import Settings
from tests.harness import Daemon, install, lent
from tests.kernel_side import monitoring


def pytest_configure(config):
    config.addinivalue_line("markers", "soak: long; runs under `make soak`")
    config.addinivalue_line("markers", "slow: too slow under emulation; guests run it only in soak")


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """A daemon for each hook set, started when first needed: compiling is slow in a guest."""
    assert os.geteuid() == 0, "the live tests need root"
    daemons = {}

    def get(hooks):
        if hooks not in daemons:
            daemons[hooks] = Daemon(tmp_path_factory.mktemp(f"root-{hooks}"))
            daemons[hooks].start(hooks=hooks)
        return daemons[hooks]

    yield get
    for daemon in daemons.values():
        daemon.kill()


@pytest.fixture
def daemon(shared):
    with lent(shared("full")) as daemon:
        yield daemon


@pytest.fixture(params=["full", "exit-only"])
def either(request, shared):
    """The daemon, under each hook set in turn."""
    with lent(shared(request.param)) as daemon:
        yield daemon


@pytest.fixture
def both(shared):
    """A daemon for each hook set. They see the same processes."""
    with lent(shared("full")) as full, lent(shared("exit-only")) as exit_only:
        yield full, exit_only


@pytest.fixture
def own(tmp_path):
    """A daemon for this test alone, not yet started."""
    daemon = Daemon(tmp_path / "root")
    yield daemon
    daemon.kill()
    daemon.assert_no_faults()


@pytest.fixture(scope="module")
def access_monitor():
    """The kernel side without a daemon, for a test that reads first sightings for itself."""
    with monitoring(Settings(), accesses=True) as monitor:
        yield monitor


@pytest.fixture
def program(tmp_path):
    """Makes new executables."""
    return lambda name, called=None: install(name, tmp_path / "bin" / (called or name))


@pytest.fixture
def play(program):
    return program("play")

import os

import pytest

from ebph.host.architecture import ARCHITECTURE
from ebph.settings.fields import Settings
from tests.harness import Daemon, install, lent
from tests.kernel_side import monitoring


def pytest_addoption(parser):
    parser.addoption("--hooks", default="full", help="the hooks for the tests of baselines")


def pytest_configure(config):
    config.addinivalue_line("markers", "soak: long; runs under `make soak`")
    config.addinivalue_line("markers", "slow: too slow under emulation; guests run it only in soak")
    config.addinivalue_line("markers", "every_call: needs hooks that `--hooks accesses` lacks")
    config.addinivalue_line("markers", "only_on(architecture): of what no other one has")


def pytest_collection_modifyitems(config, items):
    marks = {item: item.get_closest_marker("only_on") for item in items}
    others = {item for item, mark in marks.items() if mark and mark.args != (ARCHITECTURE.debian,)}
    config.hook.pytest_deselected(items=list(others))
    items[:] = [item for item in items if item not in others]


class SharedDaemons:
    """Daemons that several tests use, each started when first needed: that is slow in a guest."""

    def __init__(self, folders):
        self._folders, self._running = folders, {}

    def get(self, hooks, purpose="general"):
        if (hooks, purpose) not in self._running:
            daemon = Daemon(self._folders.mktemp(f"root-{hooks}-{purpose}"))
            self._running[hooks, purpose] = daemon
            daemon.start(hooks=hooks)
        return self._running[hooks, purpose]

    def kill(self):
        """End them all. A test that needs one again starts another."""
        while self._running:
            self._running.popitem()[1].kill()


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    assert os.geteuid() == 0, "the live tests need root"
    daemons = SharedDaemons(tmp_path_factory)
    yield daemons
    daemons.kill()


@pytest.fixture
def daemon(shared):
    with lent(shared.get("full")) as daemon:
        yield daemon


@pytest.fixture(params=["full", "exit-only"])
def either(request, shared):
    """The daemon, under each hook set in turn."""
    with lent(shared.get(request.param)) as daemon:
        yield daemon


@pytest.fixture
def both(shared):
    """A daemon for each hook set. They see the same processes."""
    with lent(shared.get("full")) as full, lent(shared.get("exit-only")) as exit_only:
        yield full, exit_only


@pytest.fixture
def own(tmp_path):
    """A daemon for this test alone, not yet started."""
    daemon = Daemon(tmp_path / "root")
    yield daemon
    daemon.kill()
    daemon.assert_no_faults()


@pytest.fixture(scope="module")
def access_monitor(pytestconfig):
    """The kernel side without a daemon, for a test that reads first sightings for itself."""
    with monitoring(Settings(hooks=pytestconfig.option.hooks), accesses=True) as monitor:
        yield monitor


@pytest.fixture
def program(tmp_path):
    """Makes new executables."""
    return lambda name, called=None: install(name, tmp_path / "bin" / (called or name))


@pytest.fixture
def play(program):
    return program("play")

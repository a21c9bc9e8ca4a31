import shutil
import tempfile
from pathlib import Path

import pytest

from tests.services import Service

NOBODY = 65534
AS_NOBODY = {"user": NOBODY, "group": NOBODY, "extra_groups": []}


@pytest.fixture
def top():
    """A folder that anyone may enter, unlike pytest's. Its `data` is nobody's."""
    with tempfile.TemporaryDirectory(prefix="ebph-changes-", dir="/var/tmp") as name:
        Path(name).chmod(0o755)
        Path(name, "data").mkdir()
        shutil.chown(f"{name}/data", NOBODY)
        yield Path(name)


@pytest.fixture
def server(daemon, top):
    """A watched service of nobody's, which has read etc/app.conf and written to data/."""
    (top / "etc").mkdir()
    (top / "etc/app.conf").write_text("port = 1\n")
    with Service(daemon, top / "server.py", **AS_NOBODY) as service:
        assert not service.news("open('etc/app.conf').close(); open('data/first.db', 'w').close()")
        yield service


def alarms(service, code=""):
    """Run some code, and return the end of each object that has been reported above `low`."""
    service.news(code)
    return [it["object"].rpartition("/")[2] for it in service.events() if it["severity"] != "low"]

"""What `make install` and `make uninstall` run, on a live system."""

import os
import sys
from pathlib import Path

from tests.guest.inside.service import TRAINED, spare_compiling, unit
from tests.harness import HOME, Daemon, install, run

INSTALLER = [sys.executable, "-m", "installer.install", "--prefix", "/usr/local"]


def test_install_over_a_running_version_and_uninstall():
    service = Daemon(Path("/"), Path("/usr/local/bin"))
    run(*INSTALLER, cwd=HOME)
    service.paths.settings.write_text("anomaly_limit = 99\n")
    spare_compiling()
    run("systemctl", "enable", "--now", "ebphd")
    service.train(install("anomaly", TRAINED))
    before = service.pid
    run(*INSTALLER, cwd=HOME)
    assert unit("ActiveState") == "active"
    assert service.pid != before
    assert service.status()["settings"]["anomaly_limit"] == 99
    key = service.inspect(TRAINED)["key"]
    run(*INSTALLER, "--remove", cwd=HOME)
    assert service.pid is None
    assert not os.path.lexists("/usr/local/bin/ebphd")
    assert (service.paths.profiles / key).exists()

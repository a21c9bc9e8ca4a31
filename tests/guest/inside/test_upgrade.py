"""A new version of the package, over the service that test_service.py installed."""

import os
from pathlib import Path

import pytest

from tests.guest.inside.service import SERVICE, TRAINED, unit
from tests.harness import package, run


@pytest.mark.slow
def test_the_package_leaves_the_service_alone_where_the_policy_says_so():
    policy, before = Path("/usr/sbin/policy-rc.d"), SERVICE.pid
    policy.write_text("#!/bin/sh\nexit 101\n")
    policy.chmod(0o755)
    run("dpkg", "--install", package(1))
    after_upgrade = SERVICE.pid
    run("/var/lib/dpkg/info/ebph.prerm", "remove")
    policy.unlink()
    run("systemctl", "enable", "ebphd")
    assert after_upgrade == SERVICE.pid == before


def test_an_upgrade_keeps_settings_and_profiles_and_the_service():
    before = SERVICE.pid
    run("dpkg", "--install", package(2))
    assert unit("ActiveState") == "active"
    assert SERVICE.pid != before
    assert SERVICE.status()["settings"]["anomaly_limit"] == 99
    assert SERVICE.inspect(TRAINED)["status"] == "normal"
    assert os.path.exists("/usr/share/man/man8/ebphd.8.gz")

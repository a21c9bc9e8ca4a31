"""The last change before the reboot that test_rebooted.py follows."""

from tests.guest.inside.service import LATE_ADDRESS, SERVICE
from tests.harness import assert_one_line


def test_metrics_are_set_to_an_address_that_the_host_lacks():
    settings = SERVICE.paths.settings
    settings.write_text(settings.read_text() + f'metrics_listen = "{LATE_ADDRESS}:9756"\n')
    assert_one_line(SERVICE.admin("reload", check=False), 1, "cannot listen")

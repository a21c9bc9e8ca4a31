"""Runs the live tests, and those in inside/, on Debian's kernels. Logs land in build/guests/."""

import xml.etree.ElementTree as ElementTree
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from installer import deb
from tests.guest.image import KERNELS, image
from tests.guest.machine import Guest
from tests.harness import HOME

SECONDS = 1500
# What each guest runs before its reboot, and after. The service is tried on Debian 12's own kernel.
INSIDE = "tests/guest/inside"
BOTH = f"tests/live {INSIDE}/kernel"
PLANS = {
    "6.1": (
        f"{INSIDE}/test_export.py {BOTH} {INSIDE}/test_service.py",
        f"{INSIDE}/test_rebooted.py",
    ),
    "6.12": (f"{BOTH} {INSIDE}/test_import.py {INSIDE}/test_make_install.py", ""),
}
JOB = """
tests() {{
    stage=$1 && shift
    pytest-3 "$@" -m '{marks}' -p no:cacheprovider --basetemp /var/tmp/$stage --durations 15 \\
        --junitxml /exchange/$stage.xml 2>&1 | tee /var/tmp/$stage.txt
    cp /var/tmp/$stage.txt /exchange
    find /var/tmp/$stage /var/log/ebpH -name ebph.log | tar cf /exchange/$stage-logs.tar -T -
    journalctl -b > /exchange/$stage-journal.txt
}}
if [ -e /rebooted ]; then
    tests second {second}
else
    uname -r > /exchange/release
    tests first {first}
    if [ -n '{second}' ]; then touch /rebooted && systemctl reboot && sleep infinity; fi
fi
"""


@pytest.fixture(
    scope="module",
    params=["not soak and not slow", pytest.param("not soak", marks=pytest.mark.soak)],
    ids=["most", "all"],
)
def guests(request):
    """Both guests, once they have run side by side."""
    image()
    guests = {
        kernel: Guest(kernel, kernel, JOB.format(first=first, second=second, marks=request.param))
        for kernel, (first, second) in PLANS.items()
    }
    for version in ("1", "2"):
        deb.build(guests["6.1"].exchange, version)
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(guest.run, SECONDS) for guest in guests.values()]
        exported, arriving = (guests[kernel].exchange / "exported" for kernel in PLANS)
        while wait(runs, timeout=1).not_done:
            if exported.exists():
                exported.rename(arriving)
        for each in runs:
            each.result()
    return guests


@pytest.mark.timeout(SECONDS + 600)
@pytest.mark.parametrize("kernel", KERNELS)
def test_in_a_guest(guests, kernel):
    folder = guests[kernel].exchange
    assert (folder / "release").read_text().startswith(f"{kernel}.")
    for stage, paths in zip(("first", "second"), PLANS[kernel], strict=True):
        if not paths:
            continue
        output = (folder / f"{stage}.txt").read_text(errors="replace")
        suite = ElementTree.parse(folder / f"{stage}.xml").find("testsuite")
        assert [suite.get(name) for name in ("failures", "errors", "skipped")] == ["0"] * 3, output
        ran = {case.get("classname") for case in suite.iter("testcase")}
        for path in (HOME / each for each in paths.split()):
            for file in path.glob("test_*.py") if path.is_dir() else [path]:
                assert ".".join(file.relative_to(HOME).with_suffix("").parts) in ran

"""Runs tests on Debian's systems: a core in CI, and all under `make soak`. See build/guests/."""

import functools
import re
import shutil
import xml.etree.ElementTree as ElementTree
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from installer import deb, image
from tests.guest.image import SYSTEMS
from tests.guest.machine import Guest
from tests.harness import HOME, run

SECONDS = 4500
MAKE_GUEST = "make", "--no-print-directory", "guest"
RELEASES = {
    "6.1": "6.1.",
    "6.12": "6.12.",
    "trixie": "6.12.",
    "sid": "",
    "cgroup1": "6.1.",
    "arm64": "6.1.",
    "trixie-arm64": "6.12.",
}
ARM64_SYSTEMS = [name for name, system in SYSTEMS.items() if system.architecture == "arm64"]


def files(folder, *names):
    return [f"tests/{folder}/test_{name}.py" for name in names]


inside = functools.partial(files, "guest/inside")
CORE = files("live/bpf", "verifier", "equivalence")
ALL = ["tests/test_build.py::test_no_compiler_warnings", "tests/live", "tests/guest/inside/kernel"]
DEMO = ["tests/test_build.py::test_demo"]
SERVICE = inside("service", "units", "notify", "upgrade", "service_identity", "before_reboot")
REBOOTED = inside("rebooted")
containers = functools.partial(files, "guest/inside/containers")
# Every program loads, and a child of a fork has the model's anomalies.
ARM64_CORE = ["tests/live/bpf/test_verifier.py::test_steps[under]"]
ARM64_CORE += ["tests/live/bpf/test_equivalence.py::test_a_child_inherits_window_and_lfc[full]"]
# What each system runs before its reboot, and after. They start in this order.
# For time, the two share out the rest. `refusal` ends the daemons that the tests before it share.
CI_PLANS = {
    "6.1": (
        CORE
        + files("guest/inside/kernel", "kretprobe")
        + files("live/daemon/response", "response")
        + inside("service", "upgrade", "service_identity"),
        [],
    ),
    "trixie": (
        CORE
        + files("live/bpf", "uprobes")
        + files("live/baselines", "refusal")
        + inside("listening", "service", "units", "notify")
        + containers("engines")
        + inside("before_reboot"),
        REBOOTED,
    ),
    "arm64": (ARM64_CORE, []),
}
SOAK_PLANS = {
    "6.1": (inside("export") + ALL + SERVICE, REBOOTED),
    "trixie": (DEMO + ALL + SERVICE, REBOOTED),
    "6.12": (ALL + inside("import", "make_install"), []),
    "sid": (DEMO + ALL + inside("skipping"), []),
}
ARM64_PLANS = {
    "calls": (
        files("live/bpf", "oddities", "equivalence", "uprobes", "detection")
        + files("guest/inside/kernel", "kretprobe", "helpers")
        + files("live/daemon/response", "response")
        + files("live/replay", "strace"),
        [],
    ),
    "services": (["tests/live/baselines", *inside("service", "units", "before_reboot")], REBOOTED),
}
CONTAINER_PLANS = {
    "trixie": (containers("engines", "churn", "image"), []),
    "cgroup1": (containers("engines"), []),
}
FEXIT = files("live/baselines", "files", "names", "sockets", "incidents", "refusal", "workloads")
FEXIT_PLANS = dict.fromkeys(("6.1", "trixie", "sid", "trixie-arm64"), (FEXIT + inside("fexit"), []))
JOB = """
tests() {{
    stage=$1 && shift
    pytest-3 "$@" -m '{marks}' --hooks {hooks} -p no:cacheprovider --basetemp /var/tmp/$stage \\
        --durations 15 --junitxml /exchange/$stage.xml 2>&1 | tee /var/tmp/$stage.txt
    cp /var/tmp/$stage.txt /exchange
    find /var/tmp/$stage /var/log/ebpH -name ebph.log | tar cf /exchange/$stage-logs.tar -T -
    journalctl -b > /exchange/$stage-journal.txt
}}
if [ -e /rebooted ]; then
    tests second {second}
else
    uname -r > /exchange/release
    case '{first}' in *test_demo*) rm build/anomaly libebph/libebph.so;; esac  # it builds them
    case $(uname -m)'{first}' in aarch64*test_service* | aarch64*test_fexit*) for version in 1 2; do
        python3 -m installer.deb /exchange $version
    done;; esac
    tests first {first}
    if [ -n '{second}' ]; then touch /rebooted && systemctl reboot && sleep infinity; fi
fi
"""


def run_guests(plans, marks, purpose="", more_files=(), hooks="full"):
    """Run the guests two at a time, and return each one's folder and plan."""
    guests = {}
    for system, (first, second) in plans.items():
        job = JOB.format(first=" ".join(first), second=" ".join(second), marks=marks, hooks=hooks)
        guests[system] = Guest(system, system + purpose, job)
        for version in ("1", "2") if system not in ARM64_SYSTEMS else ():  # they build their own
            deb.build(guests[system].exchange, version)
        for file in more_files:
            shutil.copy(file, guests[system].exchange)
    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(guest.run, SECONDS) for guest in guests.values()]
        while "6.12" in guests and wait(runs, timeout=1).not_done:
            exported = guests["6.1"].exchange / "exported"
            if exported.exists():
                exported.rename(guests["6.12"].exchange / "exported")
        for each in runs:
            each.result()
    return {system: (guests[system].exchange, plan) for system, plan in plans.items()}


def assert_passed(system, folder, plan):
    assert (folder / "release").read_text().startswith(RELEASES[system])
    for stage, paths in zip(("first", "second"), plan, strict=True):
        if not paths:
            continue
        output = (folder / f"{stage}.txt").read_text(errors="replace")
        suite = ElementTree.parse(folder / f"{stage}.xml").find("testsuite")
        assert [suite.get(name) for name in ("failures", "errors", "skipped")] == ["0"] * 3, output
        ran = {case.get("classname") for case in suite.iter("testcase")}
        for path in (HOME / each.partition("::")[0] for each in paths):
            for file in path.glob("test_*.py") if path.is_dir() else [path]:
                assert ".".join(file.relative_to(HOME).with_suffix("").parts) in ran


@pytest.fixture(scope="module")
def core():
    return run_guests(CI_PLANS, "not soak and not slow")


@pytest.fixture(scope="module")
def everything():
    return run_guests(SOAK_PLANS, "not soak")


@pytest.fixture(scope="module")
def with_containers():
    own_image = image.build(HOME / "build/guests")
    return run_guests(CONTAINER_PLANS, "not soak", "-containers", [own_image])


@pytest.fixture(scope="module")
def on_fexit():
    return run_guests(FEXIT_PLANS, "not soak and not every_call", "-fexit", hooks="accesses")


@pytest.mark.timeout(SECONDS)
@pytest.mark.parametrize("system", CI_PLANS)
def test_the_core(core, system):
    assert_passed(system, *core[system])


@pytest.mark.soak
@pytest.mark.timeout(3 * SECONDS)
@pytest.mark.parametrize("system", SOAK_PLANS)
def test_everything(everything, system):
    assert_passed(system, *everything[system])


@pytest.mark.soak
@pytest.mark.timeout(2 * SECONDS)
@pytest.mark.parametrize("part", ARM64_PLANS)
@pytest.mark.parametrize("system", ARM64_SYSTEMS)
def test_arm64(system, part):
    results = run_guests({system: ARM64_PLANS[part]}, "not soak", f"-{part}")
    assert_passed(system, *results[system])


@pytest.mark.soak
@pytest.mark.timeout(2 * SECONDS)
@pytest.mark.parametrize("system", CONTAINER_PLANS)
def test_containers(with_containers, system):
    assert_passed(system, *with_containers[system])


@pytest.mark.soak
@pytest.mark.timeout(2 * SECONDS)
@pytest.mark.parametrize("system", FEXIT_PLANS)
def test_baselines_with_no_hook_on_every_call(on_fexit, system):
    assert_passed(system, *on_fexit[system])


@pytest.mark.soak
def test_make_guest_runs_a_command_as_typed():
    command = """echo "$(uname -r)" 'costs $5' >&2; exit 3"""
    result = run(*MAKE_GUEST, "KERNEL=6.1", f"RUN={command}", cwd=HOME, check=False)
    assert re.fullmatch(r"6\.1\.\S+ costs \$5", result.stdout.splitlines()[-1])
    assert result.returncode
    assert "Error 3" in result.stderr


@pytest.mark.soak
def test_make_guest_runs_piped_input():
    result = run(*MAKE_GUEST, "KERNEL=arm64", stdin=None, input="echo one\nuname -m\n", cwd=HOME)
    assert result.stdout.splitlines()[-2:] == ["one", "aarch64"]


@pytest.mark.soak
def test_debian_11_is_told_that_it_is_too_old():
    command = "ebphd run; ebph-admin doctor; echo status $?"
    result = run(*MAKE_GUEST, "KERNEL=bullseye", f"RUN={command}", cwd=HOME)
    *refusals, status = result.stdout.splitlines()[-3:]
    assert status == "status 1"
    assert all(line.startswith("ebpH needs Python 3.11 or later") for line in refusals)

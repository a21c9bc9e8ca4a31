"""ebpH's own image, run by podman as docs/containers.md says. In order."""

import json
import shlex
from pathlib import Path

import pytest

from installer.image import NAME
from tests.guest.inside.containers.engines import Engine
from tests.guest.inside.service import SERVICE, Inbox
from tests.harness import HOME, assert_one_line, install, run, wait_for

ON_HOST = Path("/opt/on-the-host")
podman = Engine("podman")


def in_the_manual(start):
    text = (HOME / "docs/containers.md").read_text().replace("\\\n", " ")
    [line] = [it for it in text.splitlines() if it.startswith(f"sudo {start}")]
    return shlex.split(line)[1:]


def documented():
    """The two commands of the manual that start it, as words. The guest has no network to give."""
    start = in_the_manual("podman run -d --name ebph ")
    return in_the_manual("mkdir"), [*start[:2], "--network=none", *start[2:]]


def admin(*arguments):
    return json.loads(podman("exec", "ebph", "ebph-admin", "--json", *arguments))


def start():
    for command in documented():
        run(*command)
    wait_for(lambda: "is monitoring" in podman("logs", "ebph"), "the daemon")


def anomalies():
    return [it for it in podman("logs", "ebph").splitlines() if "Anomalies in" in it]


@pytest.fixture(scope="module", autouse=True)
def loaded():
    run("systemctl", "stop", "ebphd", check=False)
    podman("load", "--input", next(Path("/exchange").glob("ebph_*_image.tar")))
    run(*in_the_manual("podman volume"))
    yield
    podman.remove_all()
    SERVICE.assert_no_faults()


def test_it_says_all_that_is_missing():
    result = run("podman", "run", "--rm", "--network=none", NAME, check=False)
    assert_one_line(result, 1, "this container lacks root's privileges, the host's PID namespace")
    needed = result.stderr.strip().partition("Run it with ")[2].split()
    assert len(needed) == 9
    assert set(needed) <= set(documented()[1])


def test_it_reports_an_anomaly_on_the_host():
    start()
    run(install("anomaly", ON_HOST))
    assert admin("lock", ON_HOST)["status"] == "locked"
    assert not anomalies()
    run("setpriv", "--reuid=33", ON_HOST, "unusual")
    assert "on-the-host" in wait_for(anomalies, "an anomaly")[0]
    [incident] = admin("incidents")
    assert (incident["path"], incident["user"]) == (str(ON_HOST), "www-data")
    assert incident["sha256"] == run("sha256sum", ON_HOST).stdout.split()[0]
    assert incident["workload"] == "job.service"


def test_it_knows_the_hosts_packages_and_containers(tmp_path):
    server = podman.serve("beside", image := podman.build(tmp_path, "beside", "1"))
    rows = json.loads(podman("exec", "ebph", "ebph-ps", "--json"))
    assert [it["image"] for it in rows if it["pid"] == server.pid] == [image]
    packaged = Path("/usr/bin/strace")  # the image does not have it
    run(packaged, "--version")
    admin("inspect", packaged)
    content = packaged.read_bytes()
    packaged.unlink()
    packaged.write_bytes(content + b"changed")
    packaged.chmod(0o755)
    run(packaged, "--version")
    wait_for(lambda: "not what the package strace" in podman("logs", "ebph"), "its package")


def test_its_own_commands_raise_nothing():
    admin("lock", "--workload", NAME.rpartition(":")[0])
    assert admin("doctor")["ok"]
    assert not admin("status")["degraded"]
    assert [it["path"] for it in admin("incidents")] == [str(ON_HOST)]


def test_a_second_container_sends_its_incidents_and_raises_none():
    command = in_the_manual("podman run -d --name ebph-notify ")
    with Inbox() as inbox:
        SERVICE.paths.notify_settings.parent.mkdir(exist_ok=True)
        SERVICE.paths.notify_settings.touch(0o600)
        settings = f'[[to]]\nurl = "json://{inbox.address}"\nseverity = "low"\n'
        SERVICE.paths.notify_settings.write_text(settings)
        run(*command[:2], "--network=host", *command[2:])
        assert str(ON_HOST) in wait_for(lambda: inbox.bodies)[0]["message"]
        wait_for(lambda: not admin("status")["notifications"]["undelivered"])
    rows = json.loads(podman("exec", "ebph", "ebph-ps", "--json"))
    assert [it["workload"] for it in rows if it["container_name"] == "ebph-notify"] == [None]
    podman("rm", "--force", "--time=0", "ebph-notify")
    assert [it["path"] for it in admin("incidents")] == [str(ON_HOST)]
    podman("exec", "ebph", "ebph-notify", "forget")


def test_a_second_one_is_refused():
    command = [it for it in documented()[1] if it != "-d" and not it.startswith("--re")]
    command[command.index("ebph")] = "second"
    command[command.index("ebph-run:/run")] = "/run"  # so that it cannot see the first's pid file
    assert_one_line(run(*command, check=False), 1, "another ebphd")


def test_its_replacement_has_its_profiles():
    podman("stop", "ebph")
    podman("rm", "ebph")
    start()
    assert admin("inspect", ON_HOST)["status"] == "locked"
    run(ON_HOST)
    assert not anomalies()
    run(ON_HOST, "unusual")
    assert wait_for(anomalies, "an anomaly")

"""Containers of a real podman and a real docker, as the installed service sees them. In order."""

import json
import os
import pty

import pytest

from tests.guest.inside.containers.engines import HEALTH_CHECK, USER, Engine, installed_service
from tests.harness import run, running, wait_for

CHECKED = "--health-cmd", HEALTH_CHECK, "--health-interval=5s"


def _is_the_tests_own_act(incident):
    """The test run is a service that is learning, and enters namespaces."""
    return incident["workload"] == "job.service" and any("act" in it for it in incident["accesses"])


class Site:
    """One engine with its image, and the incidents that have come since the last look."""

    def __init__(self, name, folder):
        self.daemon, self.folder = installed_service(), folder
        self._last_seen = max((it["id"] for it in self.daemon.ask("incidents")), default=0)
        self.engine, self.repository = Engine(name), f"{name}-web"
        self.image = self.engine.build(folder, self.repository, "1")
        self.workload, self.servers = f"localhost/{self.repository}", {}

    def serve(self, name, *options, image=None):
        self.servers[name] = self.engine.serve(name, image or self.image, *options)
        return self.servers[name]

    def baseline(self):
        return self.daemon.ask("baseline", name=self.workload)

    def news(self):
        """The incidents that are of a container, or above `low`."""
        rows = [it for it in self.daemon.ask("incidents") if it["id"] > self._last_seen]
        self._last_seen = max((it["id"] for it in rows), default=self._last_seen)
        rows = [it for it in rows if it["container"] or not _is_the_tests_own_act(it)]
        return [it for it in rows if it["container"] or it["severity"] != "low"]

    def assert_quiet(self):
        assert [it["reason"] for it in self.news()] == []

    def only_incident(self):
        [incident] = wait_for(self.news, "an incident")
        self.daemon.ask("dismiss", ids=[incident["id"]])  # so that nothing later joins it
        return incident


@pytest.fixture(scope="module", params=["podman", pytest.param("docker", marks=pytest.mark.slow)])
def site(request, tmp_path_factory):
    site = Site(request.param, tmp_path_factory.mktemp(request.param))
    yield site
    site.engine.remove_all()
    site.daemon.ask("reload")
    site.daemon.assert_no_faults()


def test_a_program_outside_the_image_is_an_incident_from_the_first_minute(site):
    site.serve("one").ask("cp /bin/decoy /data/dropped && /data/dropped 39")
    incident = site.only_incident()
    assert site.baseline()["baseline"]["run"] == "learning"
    assert (incident["severity"], incident["container_name"]) == ("high", "one")
    assert "ran /data/dropped (a program that is not part of the image)" in incident["reason"]


def test_two_replicas_train_one_baseline(site):
    site.serve("two").ask("echo > /data/only-the-second")
    assert site.servers["one"].get("") == "Hello\n"
    [row] = [it for it in site.daemon.ask("workloads") if it["name"] == site.workload]
    assert row["kind"] == "container"
    assert row["processes"] >= 2
    entries = {(it["kind"], it["object"]) for it in site.baseline()["entries"]}
    assert {("write", "/data/dropped"), ("write", "/data/only-the-second")} <= entries
    assert not [it for it in entries if it[0] == "privilege" or "run" in it[1]], "the runtime's"
    site.daemon.ask("normalize", workload=site.workload)
    site.assert_quiet()


def test_ebph_ps_names_them(site):
    rows = json.loads(run("ebph-ps", "--json").stdout)
    one, lines = site.servers["one"], run("ebph-ps").stdout.splitlines()
    [row] = [it for it in rows if it["pid"] == one.pid]
    assert (row["container"], row["container_name"], row["image"]) == (one.id, "one", site.image)
    assert lines[0].split()[-2:] == ["CONTAINER", "IMAGE"]
    assert [it.split()[-2:] for it in lines if it.split()[0] == str(one.pid)] == [
        ["one", site.image]
    ]


def test_a_third_is_quiet_with_its_health_checks_and_a_stand_in_is_named(site):
    three = site.serve("three", *CHECKED)
    status = "{{.State.Health.Status}}"
    wait_for(lambda: site.engine("inspect", "-f", status, "three") == "healthy", "a check")
    site.assert_quiet()
    three.ask("/bin/decoy 39")
    incident = site.only_incident()
    assert incident["reason"].startswith(f"{site.workload} ran /bin/decoy, which it never did")
    names = [incident[it] for it in ("container", "container_name", "image", "user", "path")]
    assert names == [three.id, "three", site.image, USER, "/bin/decoy"]
    assert f"three ({site.image})" in site.daemon.admin("incident", incident["id"]).stdout
    site.engine.remove("three")


def test_a_container_that_ends_at_once_is_checked_and_named(site):
    site.engine.once(site.image, "touch", "/data/first-act.sh", options=["--name=brief"])
    incident = site.only_incident()
    assert incident["accesses"] == [{"kind": "write", "object": "/data/first-act.sh"}]
    assert (incident["container_name"], incident["image"]) == ("brief", site.image)
    [event] = [it for it in site.daemon.events("new_access") if it["incident"] == incident["id"]]
    assert event["container_name"] == "brief"


def test_a_shell_entered_with_exec_is_reported_and_teaches_nothing(site):
    before = [it["object"] for it in site.baseline()["entries"]]
    site.engine("exec", "one", "sh", "-c", "echo > /data/by-hand.sh")
    incident = site.only_incident()
    command = "sh -c 'echo > /data/by-hand.sh'"
    assert incident["reason"] == f"{site.workload} was entered with exec to run {command} (a shell)"
    assert (incident["severity"], incident["container_name"]) == ("medium", "one")
    assert [it["object"] for it in site.baseline()["entries"]] == before
    site.engine("exec", "one", "sh", "-c", "echo > /data/by-hand.sh")
    assert site.only_incident()["reason"] == incident["reason"], "once that one is closed"


@pytest.mark.slow
def test_what_is_typed_into_such_a_shell_is_its_evidence(site):
    ours, theirs = pty.openpty()
    with running(site.engine.name, "exec", "-it", "two", "sh", stdin=theirs, stdout=theirs) as it:
        incident = wait_for(site.news, "an incident")[0]
        os.write(ours, b"/bin/decoy 39; exit\n")
        it.wait()
    assert incident["accesses"] == [{"kind": "privilege", "object": "shell sh"}]
    assert "/bin/decoy" in site.daemon.admin("incident", incident["id"]).stdout
    site.assert_quiet()


@pytest.mark.slow
def test_another_command_is_new_until_it_is_accepted(site):
    site.engine("exec", "one", "ls", "/data")
    [incident] = site.news()
    assert "entered with exec to run ls /data, which it never did" in incident["reason"]
    site.daemon.ask("accept", ids=[incident["id"]])
    site.engine("exec", "two", "ls", "/data")
    site.assert_quiet()


@pytest.mark.slow
def test_a_new_tag_starts_from_the_old_baseline(site):
    newer = site.engine.build(site.folder, site.repository, "2")
    server = site.serve("newer", image=newer)
    site.assert_quiet()
    server.ask("echo > /data/unheard-of.sh")
    incident = site.only_incident()
    assert (incident["workload"], incident["image"]) == (site.workload, newer)


@pytest.mark.slow
def test_a_user_namespace_changes_nothing(site):
    """Docker has one only for all containers, so there the same is tried without."""
    mapped = ["--uidmap=0:200000:65536"] if site.engine.name == "podman" else []
    site.engine("run", "--detach", "--network=none", "--name=mapped", *mapped, site.image)
    site.engine("exec", "mapped", "sh", "-c", "cp /bin/decoy /data/x && /data/x 39")
    incident = site.only_incident()
    assert (incident["workload"], incident["container_name"]) == (site.workload, "mapped")
    assert "was entered with exec" in incident["reason"]
    assert "/data/x (a program that is not part of the image)" in incident["reason"]
    site.engine.remove("mapped")


@pytest.mark.slow
def test_a_secret_in_a_command_is_masked(site):
    site.engine("exec", "one", "ls", "/data", "--token", "s3cret", check=False)
    assert "to run ls /data --token ***" in site.only_incident()["reason"]


@pytest.mark.slow
def test_a_container_that_is_started_by_its_images_id_has_that_baseline(site):
    image_id = site.engine("image", "inspect", "--format={{.Id}}", site.image)
    site.engine.once(image_id, "/bin/touch", "/data/by-id.sh")
    assert site.only_incident()["workload"] == site.workload


def test_a_build_may_run_what_it_has_made(site, tmp_path):
    steps = f"FROM {site.image}\nRUN cp /bin/decoy /data/made && /data/made 39\n"
    (tmp_path / "Dockerfile").write_text(steps)
    site.engine("build", "--network=none", "--tag=localhost/built", tmp_path)
    site.assert_quiet()


@pytest.mark.slow
def test_after_a_restart_containers_and_engines_are_adopted(site):
    site.daemon.ask("normalize", workload=site.workload)
    for name in ("docker.service", "containerd.service") if site.engine.name == "docker" else ():
        site.daemon.ask("normalize", workload=name)
    site.daemon.stop()
    site.serve("busy", "--health-cmd", HEALTH_CHECK, "--health-interval=1s")
    script = "echo; read _; touch /data/by-a-visitor.sh"
    with running(site.engine.name, "exec", "-i", "one", "sh", "-c", script) as visitor:
        visitor.stdout.readline()
        site.daemon.start()
        visitor.stdin.write(b"\n")
        assert visitor.wait() == 0
    site.engine.remove("busy")
    site.serve("later")
    site.engine("top", "later")
    site.assert_quiet()
    if site.engine.name == "docker":  # runc runs dockerd as a hook
        entries = site.daemon.ask("baseline", name="containerd.service")["entries"]
        assert not [it for it in entries if "dockerd" in it["object"]]
    site.servers["two"].ask("echo > /data/after-a-restart.sh")
    incident = site.only_incident()
    assert (incident["workload"], incident["container_name"]) == (site.workload, "two")

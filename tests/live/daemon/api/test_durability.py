"""A command that reports success is in force, and stays so through a crash."""

import fcntl
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ebph.errors import EbphError
from ebph.wire import commands
from tests.harness import HOME, run, wait_for
from tests.hung import full, private_mounts, small_disk
from tests.services import Service

SHELL = "subprocess.run(['/bin/sh', '-c', ':'])"


class Scene:
    """A daemon with a program, a service that has an incident, and an export to import."""

    def __init__(self, daemon, play, service):
        self.daemon, self.play, self.service = daemon, play, service
        run(play, 39, 110)
        service.normalize()
        daemon.admin("export", "--workload", service.name, "-o", service.folder / "export")
        service.do(SHELL)
        self.incident = service.incidents()[0]["id"]

    def facts(self):
        """All that commands change, as flat as can be."""
        daemon, status = self.daemon, self.daemon.status()
        facts = {"monitoring": status["monitoring"], **status["settings"]}
        for row in daemon.profiles(self.play):
            profile = daemon.inspect(self.play)
            facts |= {"status": row["status"], "own": profile["own_response"]}
            facts |= {"pairs": profile["train"]}
        for row in daemon.ask("workloads"):
            if row["name"] in (self.service.name, "/imported"):
                baseline = daemon.ask("baseline", name=row["name"])
                name = "baseline" if row["name"] == self.service.name else "imported"
                runs = [it["object"] for it in baseline["entries"] if it["kind"] == "run"]
                facts[name] = row["baseline"]["run"]
                facts[f"{name} runs"] = [it for it in runs if "python" not in it]
                facts[f"{name} own"] = baseline["own_response"]
        facts["incident"] = daemon.ask("incident", id=self.incident, evidence=False)["state"]
        facts["receivers"] = status["notifications"]["receivers"]
        return facts | {"mutes": len(daemon.ask("mutes"))}

    def steps(self):
        """Each changing command, with some of the facts after it."""
        path, workload = {"path": str(self.play)}, {"workload": self.service.name}
        entry, incident = {**workload, "kind": "run", "object": "/opt/x"}, {"ids": [self.incident]}
        yield "lock", path, {"status": "locked"}
        yield "unlock", path, {"status": "normal"}
        yield "tolerize", path, {"status": "training"}
        yield "normalize", path, {"status": "normal"}
        pairs = self.facts()["pairs"]
        run(self.play, 39, 110, 39)
        self.daemon.ask("save")
        assert self.facts()["pairs"] != pairs
        yield "sensitize", path, {"pairs": pairs}
        yield "response", {**path, "mode": "enforce"}, {"own": "enforce"}
        yield "response", {**workload, "mode": "enforce"}, {"baseline own": "enforce"}
        yield "response", {"mode": "audit"}, {"response": "audit"}
        nothing = {"response": "off", "own": "default", "baseline own": "default"}
        yield "response", {"mode": "off", "all": True}, nothing
        yield "reset", path, {"pairs": []}
        yield "delete", path, {"status": None}
        yield "dismiss", incident, {"incident": "dismissed"}
        yield "accept", incident, {"incident": "accepted", "baseline runs": ["/usr/bin/dash"]}
        yield "undo", {"ids": [self.incident]}, {"incident": "open", "baseline runs": []}
        yield "add_entry", entry, {"baseline runs": ["/opt/x"]}
        yield "remove_entry", entry, {"baseline runs": []}
        yield "mute", {"kind": "read"}, {"mutes": 1}
        yield "unmute", {"all": True}, {"mutes": 0}
        self.daemon.ask("outbox", receivers={"key": "high"})
        wait_for(lambda: not self.daemon.status()["notifications"]["running"])
        self.daemon.ask("save")
        assert self.facts()["receivers"] == 1
        yield "forget_receivers", {}, {"receivers": 0}
        imported = {"workload": "/imported"}
        files = {"files": [str(self.service.folder / "export")], **imported}
        yield "import", files, {"imported": "watching"}
        yield "lock", imported, {"imported": "locked"}
        yield "unlock", imported, {"imported": "watching"}
        yield "tolerize", imported, {"imported": "learning"}
        yield "normalize", imported, {"imported": "watching"}
        yield "reset", imported, {"imported": "learning"}
        yield "delete", imported, {"imported": None}
        yield "set", {"name": "protect.add", "value": "/opt/x"}, {}
        yield "set", {"name": "max_delay", "value": "3s"}, {"max_delay": "3s"}
        yield "reload", {}, {"max_delay": "10s"}
        yield "off", {}, {"monitoring": False}
        yield "on", {}, {"monitoring": True}

    def assert_shows(self, expected, command):
        facts = self.facts()
        assert {name: facts.get(name) for name in expected} == expected, command


def changing_commands():
    table = (HOME / "ebph/daemon/api/table.py").read_text()
    names = {getattr(commands, it).name for it in re.findall(r"Change\(commands\.(\w+)", table)}
    return names - {"save", "release"}  # these leave nothing to keep


@pytest.mark.slow
def test_each_change_survives_a_kill_right_after_its_reply(own, play, tmp_path):
    own.start()
    with Service(own, tmp_path / "app.py") as service:
        scene, done = Scene(own, play, service), set()
        own.restart()
        for command, arguments, expected in scene.steps():
            own.client.request(command, **arguments)
            own.kill()
            own.start()
            scene.assert_shows(expected, command)
            done.add(command)
    assert done == changing_commands()


def test_save_keeps_an_incident_that_was_only_just_listed(own, play):
    own.start()
    own.train(play, 39, then="lock")
    run(play, 41)
    [listed] = own.incidents(play)
    own.ask("save")
    own.kill()
    own.start()
    assert [(it["id"], it["reason"]) for it in own.incidents(play)] == [
        (listed["id"], listed["reason"])
    ]
    assert len(own.events("incident", play)) == 1


def test_a_start_waits_for_a_killed_daemon_to_let_go_of_its_folder(own):
    own.paths.profiles.mkdir(parents=True)
    folder = os.open(own.paths.profiles, os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)
    waiter = re.compile(rf"-> FLOCK .*:{os.fstat(folder).st_ino} ")
    with ThreadPoolExecutor() as pool:
        start = pool.submit(own.start)
        wait_for(lambda: start.done() or waiter.search(Path("/proc/locks").read_text()))
        os.close(folder)
    assert start.result().status()["monitoring"]


def test_what_lasts_until_a_restart_ends_with_a_stop(own):
    own.start()
    own.set(max_delay="3s")
    own.ask("off")
    own.restart()
    assert (own.status()["monitoring"], own.status()["settings"]["max_delay"]) == (True, "10s")


@pytest.fixture
def small(own):
    """Mounts in which all of a daemon's state is on a small file system."""
    own.paths.profiles.mkdir(parents=True)
    with private_mounts() as mounts:
        small_disk(mounts, own.paths.profiles)
        own.start(within=mounts.within)
        yield mounts


@pytest.mark.slow
def test_on_a_full_disk_a_change_is_refused_or_lasts(own, small, play, tmp_path):
    with Service(own, tmp_path / "app.py") as service:
        scene, done = Scene(own, play, service), set()
        for command, arguments, expected in scene.steps():
            own.ask("save")

            before, refusal = scene.facts(), ""
            with full(small, own.paths.profiles):
                try:
                    own.client.request(command, **arguments)
                except EbphError as error:
                    refusal = str(error)
                    assert "No space left" in refusal
                    is_brake = command == "response" and arguments["mode"] == "off"
                    assert ("It is in force" if is_brake else "Nothing was changed") in refusal
                    scene.assert_shows(expected if is_brake else before, command)
                else:
                    own.kill()
            if refusal:
                own.client.request(command, **arguments)
            else:
                own.start(within=small.within)
            scene.assert_shows(expected, command)
            done.add(command)
    assert done == changing_commands()


def test_no_id_comes_back_after_a_crash(own, tmp_path):
    (key := tmp_path / "decoy.key").touch()
    own.start()
    with Service(own, tmp_path / "app.py") as service:
        service.normalize()
        before = shutil.copy(own.paths.database, tmp_path / "before")
        service.news("open('decoy.key').close()")
        own.ask("save")
        own.kill()
        [lost] = service.events()
        before.rename(own.paths.database)  # as if the crash had come before it was filed
        own.start()
        service.news("open('notes', 'w').close()")
        [new] = service.incidents()
        assert new["id"] > lost["incident"]
        own.ask("accept", ids=[new["id"]])
        assert service.news("open('decoy.key').close()") == [("read", str(key))]


def test_a_problem_is_logged_each_time_that_it_comes_back(own, small, tmp_path):
    def logged(kind):
        return sum("cannot save" in it["message"] for it in own.events(kind))

    with Service(own, tmp_path / "app.py") as service:
        for times in (1, 2):
            own.set(save_interval="100ms")
            before = logged("error"), logged("daemon")
            with full(small, own.paths.profiles):
                service.do(f"open('other{times}', 'w').close()")
                wait_for(lambda before=before: logged("error") > before[0])
            wait_for(lambda before=before: logged("daemon") > before[1])
            wait_for(lambda: not own.status()["degraded"])

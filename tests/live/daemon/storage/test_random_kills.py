"""A daemon that is killed at any moment keeps each acknowledged change, and no half of any."""

import itertools
import random
import threading
from collections import Counter

import pytest

from ebph.errors import EbphError
from tests.harness import run, sizes
from tests.services import Service

GETPID, GETPPID, GETUID = 39, 110, 102
ADDED = "/opt/added"


class Scene:
    """Three programs and two services. Most commands on them change several things at once."""

    def __init__(self, daemon, program, folder):
        self.daemon = daemon
        *self.taught, self.other = [program("play", name) for name in ("one", "two", "other")]
        for path in (*self.taught, self.other):
            daemon.train(path, GETPID, then="lock")
        for path in self.taught:
            run(path, GETPPID)
        with Service(daemon, folder / "app.py") as app, Service(daemon, folder / "gone.py") as gone:
            app.normalize()
            app.do("open('new.sh', 'w').close()")
            self.app, self.gone = app, gone.name
            self.ids = [app.incidents()[0]["id"]]
        self.ids += [daemon.incidents(path)[0]["id"] for path in self.taught]
        self.files = [str(folder / name) for name in ("profile", "baseline")]
        daemon.train(twin := program("play", "twin"), GETUID)
        daemon.admin("export", twin, "-o", self.files[0])
        daemon.ask("delete", twin)
        daemon.admin("export", "--workload", self.gone, "-o", self.files[1])
        daemon.ask("delete", workload=self.gone)

    def facts(self):
        daemon, baseline = self.daemon, self.app.baseline()
        other, entries = daemon.inspect(self.other), {it["object"] for it in baseline["entries"]}
        states = {row["id"]: row["state"] for row in daemon.ask("incidents")}
        return {
            "states": {states[number] for number in self.ids},
            "pairs taught": {"getppid" in str(daemon.inspect(it)["test"]) for it in self.taught},
            "access taught": any(it.endswith("/new.sh") for it in entries),
            "entry": ADDED in entries,
            "locked": other["status"] == "locked",
            "imported pair": "getuid" in str(other["train"]),
            "imported": self.gone in [row["name"] for row in daemon.ask("workloads")],
            "mutes": len(daemon.ask("mutes")),
            "setting": daemon.status()["response"],
            "profile's own": other["own_response"],
            "baseline's own": baseline["own_response"],
        }

    def choices(self, facts):
        """The commands that are possible now, each with the facts that it changes."""
        ids, other, app = {"ids": self.ids}, {"path": str(self.other)}, {"workload": self.app.name}
        if facts["states"] == {"open"}:
            taught = {"pairs taught": {True}, "access taught": True}
            yield from [("accept", ids, {"states": {"accepted"}, **taught})] * 4
            yield "dismiss", ids, {"states": {"dismissed"}}
        else:
            untaught = {"pairs taught": {False}, "access taught": False}
            yield from [("undo", ids, {"states": {"open"}, **untaught})] * 4
        if facts["imported"]:
            yield "delete", {"workload": self.gone}, {"imported": False}
        if not facts["locked"]:
            both = {"imported": True, "imported pair": True}
            yield from [
                ("import", {"files": self.files}, both),
                ("reset", other, {"imported pair": False}),
            ]
        yield "unlock" if facts["locked"] else "lock", other, {"locked": not facts["locked"]}
        entry = {**app, "kind": "run", "object": ADDED}
        yield (
            "remove_entry" if facts["entry"] else "add_entry",
            entry,
            {"entry": not facts["entry"]},
        )
        yield "mute", {"kind": "listen"}, {"mutes": 1}
        yield "unmute", {"all": True}, {"mutes": 0}
        yield "response", {"mode": "audit"}, {"setting": "audit"}
        yield "response", {**other, "mode": "audit"}, {"profile's own": "audit"}
        yield "response", {**app, "mode": "audit"}, {"baseline's own": "audit"}
        nothing = {"setting": "off", "profile's own": "default", "baseline's own": "default"}
        yield "response", {"mode": "off", "all": True}, nothing


@pytest.mark.slow
@sizes(4, 200)
def test_each_change_is_whole_or_absent_after_a_kill(own, program, tmp_path, size):
    rng, tally = random.Random(size), Counter()
    scene = Scene(own.start(), program, tmp_path)
    own.restart()
    facts = scene.facts()
    for _ in range(size):
        killer = threading.Timer(rng.uniform(0, 0.15), own.kill)
        for sent in itertools.count():
            command, arguments, effect = rng.choice(list(scene.choices(facts)))
            if sent == 1:  # so that every kill follows an acknowledged command
                killer.start()
            try:
                own.client.request(command, **arguments)
            except EbphError as error:
                assert "daemon" in error.message, command
                break
            facts |= effect
            tally["acknowledged"] += 1
        killer.join()
        own.start()
        found = scene.facts()
        changed = {name: it for name, it in found.items() if it != facts[name]}
        assert found in (facts, facts | effect), f"{command} {arguments} left {changed}"
        tally[command, "absent" if found == facts else "whole"] += 1
        facts = found
    assert not own.events("error")
    assert tally["acknowledged"]
    print(tally)

"""Crashes, floods, full tables and races."""

import os
import random
import time
from collections import Counter
from contextlib import ExitStack

import pytest

from ebph.store.directory import ProfileFolder
from tests.harness import (
    HOME,
    Daemon,
    at_pause,
    built,
    finish,
    go_on,
    run,
    running,
    sizes,
    wait_for,
)
from tests.reference import Reference, named
from tests.services import Service


@sizes(2, 100)
def test_sigkill_during_saves(own, program, size):
    """The daemon saves all the time. What was there at a finished save is never lost."""
    rng, store = random.Random(1), ProfileFolder(own.paths.profiles)
    plays = [program("play", f"play{number}") for number in range(40)]
    busy = "while :; do " + "".join(f"{play} 39; " for play in plays) + "done"
    for _ in range(size):
        own.start(save_interval="100ms")
        with running("sh", "-c", busy):
            wait_for(lambda: len(own.profiles(plays[0].parent)) == len(plays))
            counts = {row["key"]: row["count"] for row in own.profiles(plays[0].parent)}
            for _ in range(2):  # the first may have begun before the counts were read
                last = own.status()["last_save"]
                wait_for(lambda last=last: own.status()["last_save"] != last)
            wanted, deadline = rng.randint(1, len(plays)), time.monotonic() + 60
            seen = set()
            while len(seen) < wanted and time.monotonic() < deadline:
                seen.update(name for name in os.listdir(store.directory) if name.startswith("."))
            own.kill()
        assert seen
        saved = {str(key): store.read(key).state.count for key in store.saved_keys()}
        assert all(saved[key] >= count for key, count in counts.items())


def test_an_unwritable_log(daemon, play):
    daemon.train(play, 39)
    log = daemon.paths.logs / "ebph.log"
    daemon.log()
    aside = log.rename(log.with_suffix(".aside"))
    log.mkdir()
    run(play, 110)
    [event] = daemon.events("anomaly", play)
    assert daemon.status()["problems"] == [f"cannot write {log}: Is a directory"]
    log.rmdir()
    aside.rename(log)
    wait_for(lambda: not daemon.status()["degraded"])
    assert any(f"Anomalies in PID {event['pid']} " in line for line in daemon.log())


def fates(daemon):
    status = daemon.status()
    names = "anomalies_delivered", "anomalies_lost", "anomalies_limited"
    return [status["anomalies"], *(status["counters"][name] for name in names)]


def test_a_stalled_daemon_accounts_for_every_anomaly(own, play):
    own.start(event_burst=40_000)
    own.train(play, 39, then="lock")
    with own.stalled():
        run("taskset", "-c", min(os.sched_getaffinity(0)), play, "[50000", 110, "]")
    produced, delivered, lost, limited = fates(own)
    assert min(delivered, lost, limited) > 0
    assert delivered + lost + limited == produced == 50_000
    assert len(own.events("anomaly")) == delivered
    assert own.status()["lost_events"] == lost
    warnings = wait_for(
        lambda: [each for each in own.events("warning") if "lost" in each["message"]]
    )
    assert warnings[0]["count"] == lost


@sizes(20_000, 1_000_000)
def test_a_flood_from_a_locked_profile_stays_bounded(daemon, program, play, size):
    other = program("play", "other")
    for path in (play, other):
        daemon.train(path, 39, then="lock")
    memory, began = daemon.anonymous_memory(), time.monotonic()
    with running(play, f"[{size}", 110, "]", ".", "[100000000", 110, "]") as flood:
        at_pause(flood)
        go_on(flood)
        run(other, 102)
        assert len(daemon.events("anomaly", other)) == 1
    assert daemon.inspect(play)["anomalies"] > size
    logged = Counter(event["sequence"][-1] for event in daemon.events("anomaly", play))
    assert logged.pop("getppid") <= 4096 + 10 * (time.monotonic() - began)
    assert logged == {"write": 1, "read": 1}  # of the pause, and new to the profile
    assert daemon.anonymous_memory() < memory + (16 << 20)


def test_full_tables_are_counted_and_reported(own, program, play):
    own.start(max_profiles=4, max_threads=8)
    own.train(play, 39)
    with running(built("crowd"), 20) as crowd:
        at_pause(crowd)
        for number in range(5):
            run(program("play", f"more{number}"))
        assert "the thread table is full: raise max_threads" in own.status()["problems"]
    for number in range(5):
        run(program("play", f"yet{number}"))
    assert own.status()["degraded"]
    for counter in ("threads_refused", "profiles_refused"):
        assert own.counter(counter) > 0
        wait_for(
            lambda counter=counter: (
                counter in [each.get("counter") for each in own.events("warning")]
            )
        )
    run(play, 110)
    assert len(own.events("anomaly", play)) == 1


@sizes(3, 200)
def test_two_cpus_training_one_new_profile_lose_no_pair(daemon, program, size):
    rng, cpus = random.Random(size), sorted(os.sched_getaffinity(0))[:2]
    assert len(cpus) == 2
    for attempt in range(size):
        play, reference = program("play", f"play{attempt}"), Reference()
        with ExitStack() as stack:
            racers = []
            for cpu in cpus:
                words = [".", *rng.choices(range(16, 200), k=2000)]
                reference.play(words)
                racers.append(stack.enter_context(running("taskset", "-c", cpu, play, *words)))
            for step in (at_pause, go_on, finish):
                for racer in racers:
                    step(racer)
        assert daemon.inspect(play)["train"] == named(reference.profile.train)


@sizes((500, 100), (200_000, 10_000))
def test_many_processes_and_threads_leave_nothing_behind(daemon, play, size):
    def storm(processes, threads):
        run(play, f"[{processes}", "{", 39, "}", "]")
        with running(built("crowd"), threads) as crowd:
            at_pause(crowd)
            assert len(daemon.threads(built("crowd"))) == threads + 1
            finish(crowd)
        status = daemon.status()
        return status["profiles"], status["thread_entries"], status["profile_memory"]

    before, memory = storm(1, 1), daemon.anonymous_memory()
    after = storm(*size)
    assert all(now <= then for now, then in zip(after, before, strict=True))
    wait_for(lambda: daemon.anonymous_memory() < memory + (2 << 20))


FAULTY = """#!/usr/bin/python3
import os, sys
sys.path[0] = {home!r}
from ebph.daemon.baselines import Baselines
from ebph.daemon.baselines.judging import Judge
from ebph.daemon.incidents import Incidents
from ebph.daemon.main import main

def break_when(owner, name, is_due, fault):
    usual = getattr(owner, name)
    def broken(*arguments):
        if is_due(*arguments):
            raise fault
        return usual(*arguments)
    setattr(owner, name, broken)

def is_flagged(*_):
    return os.path.exists({flag!r})

def is_of_key(_, event, __):
    return event.access.object.endswith(".key") and is_flagged()

break_when(Incidents, "on_flagged_call", lambda _, it, __: it.lfc == 1, KeyError("a call"))
break_when(Judge, "judge", is_of_key, ValueError("a key"))
break_when(Baselines, "report_programs", is_flagged, OSError("a chore failed"))
main()
"""


@pytest.fixture
def faulty(own, tmp_path):
    """A daemon with faults in some handlers. Two of them last while the file `flag` exists."""
    script = tmp_path / "ebphd"
    script.write_text(FAULTY.format(home=str(HOME), flag=str(tmp_path / "flag")))
    script.chmod(0o755)
    yield Daemon(own.root, tmp_path).start()
    own.kill()
    (own.paths.logs / "events.jsonl").unlink()


def test_a_fault_in_a_handler_costs_only_its_own_event(faulty, play, tmp_path):
    faulty.train(play, 39, then="lock")
    with faulty.stalled():
        run(play, "[5", 110, "]")
    assert (len(faulty.events("anomaly", play)), faulty.counter("events_failed")) == (4, 1)
    assert "a call" in faulty.events("error")[0]["trace"]
    with Service(faulty, tmp_path / "app.py") as service:
        service.normalize()
        (flag := tmp_path / "flag").touch()
        assert service.news("open('a.key', 'w').close()") == []
        flag.unlink()
        assert service.news("open('a.key', 'w').close()") == [("write", f"{tmp_path}/a.key")]


def test_an_error_is_logged_again_when_it_comes_back(faulty, tmp_path):
    def errors():
        return [it["message"] for it in faulty.events("error")].count("a chore failed")

    faulty.set(save_interval="100ms")
    for times in (1, 2):
        (flag := tmp_path / "flag").touch()
        wait_for(lambda times=times: errors() == times)
        flag.unlink()
        for _ in range(2):  # the chores take turns, so each has had one in between
            last = faulty.status()["last_save"]
            wait_for(lambda last=last: faulty.status()["last_save"] != last)

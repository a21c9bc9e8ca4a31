"""Choosing, accepting, dismissing and reopening incidents, against a real daemon."""

import json
import os
import pty
import random
import subprocess
import time

import pytest

from ebph.errors import EbphError
from ebph.model import rarity
from ebph.store.format import decode
from ebph.store.incidents import ProgramFindings, pack_details, unpack_details
from ebph.store.packing import pack
from tests.harness import BIN, PATIENCE, assert_one_line, built, run, running, wait_for
from tests.live.daemon.api.test_any_request import odd_values, reply_to
from tests.services import Service

GETPID, GETPPID, GETUID, GETGID, SOCKET = 39, 110, 102, 104, 41


def provoke(daemon, play, *calls):
    """The ID of the incident of one run."""
    run(play, GETPID, *calls)
    return daemon.incidents(play)[-1]["id"]


def states(daemon, *numbers):
    by_id = {row["id"]: row["state"] for row in daemon.client.incidents()}
    return [by_id[number] for number in numbers]


def sets(daemon, play):
    profile = daemon.inspect(play)
    return profile["train"], profile["test"]


def result_of(daemon, *arguments):
    return json.loads(daemon.admin(*arguments, "--json").stdout)


@pytest.fixture
def locked(daemon, play):
    daemon.train(play, GETPID, then="lock")
    return play


@pytest.fixture
def service(daemon, tmp_path):
    with Service(daemon, tmp_path / f"{tmp_path.name}.py") as service:
        service.normalize()
        yield service


def test_filters(daemon, locked, service, tmp_path):
    began = time.time()
    medium, high = provoke(daemon, locked, GETPPID), provoke(daemon, locked, SOCKET)
    service.news("open('new.txt', 'w').close()")
    [written] = service.incidents()
    daemon.client.dismiss(medium)
    (link := tmp_path / "link").symlink_to(locked)

    def listed(*filters):
        rows = result_of(daemon, "incidents", *filters)
        return [row["id"] for row in rows if row["id"] >= medium and row["time"] >= began]

    assert listed("--program", link) == listed("--program", "play") == [medium, high]
    assert listed("--program", locked, "--severity", "medium", "--since", "1h") == [medium, high]
    assert listed("--program", locked, "--severity", "high") == [high]
    assert listed("--program", locked, "--open") == [high]
    assert listed("--workload", os.path.basename(service.name)) == [written["id"]]
    assert listed("--since", "2200-01-01") == []
    head, line, _ = daemon.admin("incidents", "--program", locked).stdout.splitlines()
    assert head.split()[2:5] == ["SEVERITY", "STATE", "COUNT"]
    assert line.split()[3:6] == ["medium", "dismissed", "1"]


def test_a_filter_by_an_unknown_name_is_an_error_and_by_a_quiet_one_is_not(daemon, play, service):
    run(play, GETPID)
    assert result_of(daemon, "incidents", "--program", play, "--workload", service.name) == []
    for command in ("incidents", "accept", "dismiss"):
        result = daemon.admin(command, "--program", "nowhere", check=False)
        assert (result.returncode, "'nowhere'" in result.stderr) == (1, True)
        result = daemon.admin(command, "--workload", service.name[:-1], check=False)
        assert (result.returncode, f"containing it: {service.name!r}" in result.stderr) == (1, True)


def test_accepting_again_says_so_and_is_not_the_last_accept(daemon, locked):
    first, second = provoke(daemon, locked, GETPPID), provoke(daemon, locked, GETUID)
    daemon.admin("accept", first)
    daemon.admin("accept", second)
    assert daemon.admin("accept", first).stdout.startswith(f"Accepted incident {first}; it already")
    daemon.admin("undo", "--last")
    assert states(daemon, first, second) == ["accepted", "open"]


def test_accept_closes_only_repeats_and_undo_takes_back_only_its_own(daemon, locked, program):
    daemon.train(other := program("play", "other"), GETPID, then="lock")
    known = provoke(daemon, locked, GETPPID, GETPID, GETPID)
    first, repeat = (provoke(daemon, locked, GETPPID, GETUID) for _ in range(2))
    different, more_severe = (
        provoke(daemon, locked, GETGID),
        provoke(daemon, locked, GETPPID, SOCKET),
    )
    elsewhere = provoke(daemon, other, GETPPID, GETUID)
    daemon.client.accept(known)
    before, logged = sets(daemon, locked), len(daemon.events("command"))

    plan = result_of(daemon, "accept", first, "--dry-run")
    assert "getuid after getppid, at distance 1" in daemon.admin("accept", first, "-n").stdout
    assert (sets(daemon, locked), len(daemon.events("command"))) == (before, logged)
    done = result_of(daemon, "accept", first)
    assert done["incidents"][0]["profiles"] == plan["incidents"][0]["profiles"]
    assert done["repeats"] == plan["repeats"] == [repeat]
    assert states(daemon, first, repeat) == ["accepted"] * 2
    assert states(daemon, different, more_severe, elsewhere) == ["open"] * 3

    assert_one_line(daemon.admin("undo", repeat, check=False), 1, f"repeat of incident {first}")
    assert result_of(daemon, "undo", first)["reopened"] == [first, repeat]
    assert sets(daemon, locked) == before
    assert provoke(daemon, locked, GETPPID, GETUID) > elsewhere


def test_several_at_once_and_undo_of_the_last_accept(daemon, locked):
    before = sets(daemon, locked)
    numbers = [provoke(daemon, locked, call) for call in (GETPPID, GETUID, GETPPID, GETGID)]
    daemon.admin("dismiss", numbers[1], numbers[3])
    assert sets(daemon, locked) == before
    daemon.admin("undo", numbers[1])
    assert result_of(daemon, "accept", "--program", locked)["repeats"] == [numbers[2]]
    assert states(daemon, *numbers) == ["accepted", "accepted", "accepted", "dismissed"]
    assert "No open incident matches" in daemon.admin("accept", "--program", locked).stdout
    assert_one_line(daemon.admin("dismiss", numbers[0], check=False), 1, "accepted already")
    daemon.admin("undo", "--last")
    assert states(daemon, *numbers) == ["open", "open", "open", "dismissed"]
    assert sets(daemon, locked) == before


def test_bad_input_changes_nothing(daemon, locked, program):
    number = provoke(daemon, locked, GETPPID)
    daemon.train(twin := program("play", "twin/play"), GETPID, then="lock")
    provoke(daemon, twin, GETPPID)
    for arguments, status, cause in (
        (["accept"], 2, "IDs or filters"),
        (["accept", number, "--open"], 2, "not both"),
        (["accept", number, 10**9], 1, "no incident 1000000000"),
        (["dismiss", number, "x"], 2, "'x' is not a whole number"),
        (["dismiss", *range(1001)], 2, "1,000 IDs"),
        (["accept", "--program", "play"], 1, "several programs"),
        (["accept", "--workload", ""], 2, "not a name"),
        (["incidents", "--since", "soon"], 2, "such as 2h"),
        (["undo", number], 1, "is open"),
        (["undo"], 2, "IDs or --last"),
    ):
        assert_one_line(daemon.admin(*arguments, check=False), status, cause)
    assert states(daemon, number) == ["open"]


def test_a_filter_passes_over_an_incident_whose_profile_is_gone(daemon, locked, program):
    began = time.time()
    daemon.train(gone := program("play", "gone"), GETPID)
    orphan, sound = provoke(daemon, gone, GETPPID), provoke(daemon, locked, GETPPID)
    daemon.ask("delete", gone)
    assert [it["id"] for it in daemon.ask("accept", since=began)["skipped"]] == [orphan]
    assert states(daemon, orphan, sound) == ["open", "accepted"]


@pytest.mark.parametrize(
    ("call", "typed", "options", "asks", "state"),
    [
        (SOCKET, b"\n", [], True, "open"),
        (SOCKET, b"y\n", [], True, "accepted"),
        (SOCKET, b"", ["--yes"], False, "accepted"),
        (GETPPID, b"", [], False, "accepted"),
    ],
)
def test_a_high_one_asks_on_a_terminal(daemon, locked, call, typed, options, asks, state):
    number = provoke(daemon, locked, call)
    command = BIN / "ebph-admin", "--root", daemon.root, "accept", "--program", locked, *options
    keyboard, terminal = pty.openpty()
    with running(*command, stdin=terminal, stdout=terminal, stderr=terminal) as process:
        os.write(keyboard, typed)
        assert process.wait(PATIENCE) == (state == "open")
    shown = os.read(keyboard, 1 << 16)
    os.close(keyboard)
    os.close(terminal)
    assert (b"is high. Accept? [y/N]" in shown, states(daemon, number)) == (asks, [state])


def test_what_has_grown_since_its_dry_run_is_refused(daemon, service):
    service.news("open('one.txt', 'w').close()")
    [incident] = service.incidents()
    digest = daemon.ask("accept", ids=[incident["id"]], dry_run=True)["digest"]
    service.news("open('two.txt', 'w').close()")
    assert [len(it["accesses"]) for it in service.incidents()] == [2]
    with pytest.raises(EbphError, match="changed since they were shown"):
        daemon.ask("accept", ids=[incident["id"]], digest=digest)


def test_the_summary_of_a_chain_marks_what_is_new(daemon, service):
    service.news("subprocess.run('id > /dev/null; echo > out.txt', shell=True)")
    [incident] = service.incidents()
    wait_for(lambda: "out.txt" in str(daemon.client.incident(incident["id"])["evidence"]))
    summary = daemon.admin("incident", incident["id"]).stdout.partition("\n\n")[0]
    for words in ("Lead-up:", "Calls:     NEW execve(", "NEW /bin/sh -c", "NEW /usr/bin/id"):
        assert words in summary
    assert "NEW /dev/null" not in summary


def test_repeats_are_closed_and_reopened_while_they_are_active(own, play):
    own.start()
    own.train(play, GETPID, then="lock")
    first, repeat = (provoke(own, play, GETPPID) for _ in range(2))
    assert own.ask("accept", ids=[first], dry_run=True)["repeats"] == [repeat]
    assert own.ask("accept", ids=[first])["repeats"] == [repeat]
    assert own.ask("undo", last=True)["reopened"] == [first, repeat]


def test_a_dismissed_access_comes_again_and_an_undone_one_too(daemon, service):
    write = "open('new.txt', 'w').close()"
    before = service.last_names("write")
    assert service.news(write)
    daemon.admin("dismiss", "--workload", service.name)
    assert service.news(write)
    assert [it["state"] for it in service.incidents()] == ["dismissed", "open"]
    number = service.incidents()[1]["id"]
    assert "new.txt" in daemon.admin("accept", number, "--dry-run").stdout.splitlines()[-2]
    assert service.last_names("write") == before
    daemon.client.accept(number)
    assert not service.news(write)
    assert "took back 1 access" in daemon.client.undo(number)
    assert service.last_names("write") == before
    assert service.news(write)


def test_an_accept_that_a_pattern_builds_on_is_undone_with_it(daemon, service):
    numbers = []
    for names in ("ant bee cat dog elk", "fox gnu hen jay kid"):
        service.news(f"for it in {names.split()}: open(it + '.sh', 'w').close()")
        daemon.client.accept(number := service.incidents()[-1]["id"])
        numbers.append(number)
    assert service.last_names("write") == {"*.sh"}
    assert_one_line(daemon.admin("undo", numbers[0], check=False), 1, f"Undo {numbers[1]} too")
    daemon.admin("undo", numbers[1])
    assert len(service.last_names("write")) == 5
    daemon.admin("undo", numbers[0])
    assert not service.last_names("write")


def test_every_half_is_taught_and_undone_after_a_restart_and_an_upgrade(own, program, tmp_path):
    own.start()
    programs = first, second, gone = [program("play", it) for it in ("first", "second", "gone")]
    for path in programs:
        own.train(path, GETPID)
    numbers = [provoke(own, path, GETPPID) for path in programs]
    with Service(own, tmp_path / "service.py") as service:
        service.normalize()
        service.news("open('new.txt', 'w').close()")
        [written] = service.incidents()
    own.ask("delete", gone)
    own.stop()
    stored = own.stored().incidents
    (row, details), *others = [(stored[n].row, unpack_details(stored[n].details)) for n in numbers]
    row |= {"workload": service.name, "accesses": written["accesses"]}
    details.trigrams = {7}
    details.others = [
        ProgramFindings(it["key"], it["comm"], it["path"], it["sha256"], its.pairs, its.trigrams)
        for it, its in others
    ]
    change = "UPDATE incidents SET row = ?, details = ? WHERE id = ?"
    own.sql(change, pack(row), pack_details(details), numbers[0])
    own.sql("DELETE FROM incidents WHERE id IN (?, ?)", *numbers[1:])

    def known():
        own.ask("save")
        saved = decode((own.paths.profiles / own.inspect(first)["key"]).read_bytes())
        count = rarity.unpack(saved.pairs.trigrams).get(7, 0)
        return sets(own, first), sets(own, second), service.last_names("write"), count

    own.start()
    before = known()
    assert f"{gone} is gone" in own.client.accept(numbers[0])
    assert all(now != then for now, then in zip(known(), before, strict=True))
    own.kill()
    own.start()
    (new := second.with_suffix(".new")).write_bytes(built("play").read_bytes() + b".")
    new.chmod(0o755)
    run(new.replace(second), GETPID)
    own.client.undo(numbers[0])
    assert known() == before


def test_any_arguments_get_a_reply_and_cause_no_fault(own, play, tmp_path):
    own.start()
    own.train(play, GETPID, then="lock")
    number = provoke(own, play, GETPPID)
    filters = "severity", "since", "program", "real_path", "workload", "open"
    arguments = {
        "incidents": filters,
        **dict.fromkeys(("accept", "dismiss"), (*filters, "ids", "dry_run", "digest")),
        "undo": ("ids", "last"),
        "mute": ("program", "comm", "workload", "kind", "seconds"),
        "unmute": ("ids", "all"),
    }
    sound = {"ids": [number], "program": str(play), "kind": "read", "open": True}
    rng, odd = random.Random(1), odd_values(tmp_path)
    for command in rng.choices(list(arguments), k=1500):
        request = {"command": command}
        for name in rng.sample(arguments[command], rng.randint(1, 2)):
            request[name] = sound[name] if name in sound and rng.random() < 0.5 else rng.choice(odd)
        assert "fault in ebpH" not in reply_to(own, request).get("hint", ""), f"{request!r:.300}"


def test_watch_follows_incidents(daemon, locked):
    command = BIN / "ebph-watch", "--root", daemon.root, "--json"
    with (
        running(*command, "--incidents", stderr=subprocess.PIPE) as every,
        running(*command, "--severity", "high", stderr=subprocess.PIPE) as severe,
    ):
        for watch in (every, severe):
            assert b"waiting for incidents" in watch.stderr.readline()
        medium = provoke(daemon, locked, GETPPID)
        wait_for(lambda: daemon.events("incident", locked))
        high = provoke(daemon, locked, SOCKET)
        for watch, number in ((every, medium), (severe, high)):
            events = map(json.loads, watch.stdout)
            event = next(it for it in events if it["path"] == str(locked))
            assert (event["type"], event["id"]) == ("incident", number)

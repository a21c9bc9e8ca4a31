"""What `status` says of protection, of what is learning, and of open incidents."""

import re
import time
from contextlib import ExitStack

import pytest

from ebph.cli.status import print_everything, print_summary
from tests.harness import at_pause, run, running, wait_for
from tests.services import Service

DAY, WEEK = 86400, 7 * 86400


def first_lines(daemon, *options):
    """The values of `status` that stand before its open incidents, with single spaces."""
    text = daemon.admin("status", *options).stdout.partition("Open incidents")[0]
    return [" ".join(line.split()) for line in text.splitlines()]


def test_a_server_is_named_first_until_it_is_checked(own, program, tmp_path):
    host = own.start(exclude="")
    tools = [program("play", f"tool{n}") for n in range(7)]
    with ExitStack() as stack:
        for tool in tools:
            at_pause(stack.enter_context(running(tool, ".")))
        server = stack.enter_context(Service(host, tmp_path / "\x1b[2Jserver.py"))
        server.do("kept = socket.create_server(('127.0.0.1', 0))")
        wait_for(lambda: host.status()["coverage"]["unchecked"][0]["name"] == server.name)
        coverage = host.status()["coverage"]
        assert (len(coverage["unchecked"]), coverage["more_unchecked"]) == (5, 3)
        assert coverage["unchecked"][0]["until"] == pytest.approx(time.time() + DAY, abs=60)
        assert coverage["workloads"]["until"] == pytest.approx(time.time() + DAY, abs=60)
        assert coverage["programs"]["until"] == pytest.approx(time.time() + WEEK, abs=60)
        lines = first_lines(host)
        assert lines[0] == "Protected: 0 of 9 processes (0%)"  # with ebph-admin itself
        assert lines[1].startswith("Learning: 9 of 9 running workloads, until 20")
        assert lines[3].endswith("\\x1b[2Jserver.py (1 process), learning")
        verbose = first_lines(host, "--verbose")
        assert "\\x1b[2Jserver.py (1 process), learning until 20" in verbose[3]

        server.normalize()
        host.ask("lock", tools[0])
        names = [each["name"] for each in host.status()["coverage"]["unchecked"]]
        assert not {server.name, str(tools[0])} & set(names)
        assert first_lines(host)[0].endswith(
            "2 of 9 processes (22%): 1 by a baseline, 1 by a profile"
        )
        host.ask("off")
        [line] = first_lines(host)
        assert line.startswith("Protected: nothing, since monitoring is off")


def test_without_baselines_programs_are_named_and_a_frozen_one_has_its_time(own, program):
    own.start(baselines=False)
    assert first_lines(own)[0] == "Protected: no process with a profile is running"
    busy, idle = program("play", "busy"), program("play", "idle")
    with running(idle, ".") as one, running(busy, *[39] * 200, ".") as other:
        at_pause(one)
        at_pause(other)
        own.set(normal_wait="1h")
        coverage = own.status()["coverage"]
        assert coverage["workloads"] == {"running": 0, "learning": 0, "until": None}
        first, second = coverage["unchecked"]
        assert (first["name"], first["kind"]) == (str(busy), "program")
        assert (second["name"], second["status"]) == (str(idle), "training")
        assert second["until"] == pytest.approx(time.time() + 3600, abs=60)
        for _ in range(20):
            run(busy, *[39] * 200)
        frozen = own.status()["coverage"]["unchecked"][0]
        assert (frozen["status"], frozen["until"]) == ("frozen", own.inspect(busy)["normal_time"])


def test_open_incidents_outlast_a_restart_until_they_are_accepted(own, play):
    own.start().train(play, 39, then="lock")
    run(play, 110)
    [incident] = wait_for(lambda: own.incidents(play))
    own.restart()
    severity = incident["severity"]
    assert own.status()["incidents_open"] == {"low": 0, "medium": 0, "high": 0} | {severity: 1}
    assert f"Open incidents: 1 {severity}\n" in re.sub(" +", " ", own.admin("status").stdout)
    assert f'ebph_open_incidents{{severity="{severity}"}} 1.0' in own.ask("metrics")["text"]
    own.ask("accept", ids=[incident["id"]])
    assert not any(own.status()["incidents_open"].values())


def test_a_workload_with_an_open_kind_is_not_protected_and_opens_no_other(own, tmp_path):
    for number in range(1500):
        (tmp_path / "tree" / "".join(chr(ord("g") + int(it)) for it in str(number))).mkdir(
            parents=True
        )
    own.start(exclude="")
    with Service(own, tmp_path / "backup.py") as backup, Service(own, tmp_path / "app.py") as app:
        backup.do("list(os.walk('tree'))")
        backup.wait_until(read="open")
        for service in (backup, app):
            service.normalize()
        status = own.status()
        assert (status["processes_checked"], status["workloads_by_status"]["open"]) == (1, 1)
        line = "backup.py (1 process), open: it never settled on read"
        assert all(line in own.admin(command).stdout for command in ("status", "report"))
        assert 'ebph_workloads{status="open"} 1.0' in own.ask("metrics")["text"]

        own.admin("export", "--workload", backup.name, "-o", tmp_path / "export")
        own.admin("import", tmp_path / "export", "--workload", app.name)
        (key := tmp_path / "decoy.key").touch()
        assert app.news("open('decoy.key').close()") == [("read", str(key))]


def test_the_summary_fits_a_screen_and_hides_no_kind_of_trouble(own, capsys):
    status = own.start().status()
    unchecked = {"name": "/srv/" + "long/" * 40 + "app.py", "kind": "workload", "processes": 120}
    unchecked |= {"status": "learning", "until": time.time(), "open_kinds": []}
    learning = {"running": 150, "learning": 120, "until": time.time()}
    status |= {"processes": 400, "processes_checked": 250, "held": 2, "degraded": True}
    status |= {"problems": [f"disk {number} is full" for number in range(6)]}
    status["coverage"] |= {"unchecked": [unchecked] * 5, "more_unchecked": 115, "mutes": 1}
    status["coverage"] |= {"workloads": learning, "programs": learning, "by_baseline": 250}
    status["enforced"] = {"programs": 9, "workloads": 0, "targets": ["/usr/sbin/nginx"] * 5}
    status["counters"] |= {"log_lines_lost": 900, "syslog_lost": 800, "accesses_missed": 1}
    status["counters"]["unwatched_calls"] = 5000  # not part of the total, so it is not named

    print_summary(status)
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) < 24
    assert max(map(len, lines)) <= 80
    text = " ".join(" ".join(lines).split())
    for words in (
        *("app.py (120 processes), learning", "and 115 more", "1 mute in force"),
        *("Health: degraded Problem: disk 0 is full", "and 4 more", "enforce for 9 programs"),
        "1,701, of which 1 may have hidden an incident",
        "counted under accesses missed, log lines lost and 1 more",
    ):
        assert words in text

    print_everything(status)
    text = " ".join(capsys.readouterr().out.split())
    assert all(words in text for words in (*status["problems"], "Syslog lost: 800", "Threads:"))

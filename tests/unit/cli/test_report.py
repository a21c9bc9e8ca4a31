"""The history in a report, and its import from logs as rotation or a bad disk leaves them."""

import bz2
import gzip
import json
import lzma
import os
import random
import time

import pytest

from ebph.cli.report import gathering
from ebph.cli.report.totals import MAX_ROWS
from ebph.cli.report.view import print_report
from ebph.paths import Paths
from ebph.store import history
from ebph.store.database import Database
from ebph.store.migration import logs
from ebph.store.migration.logs import MAX_LINE_BYTES
from ebph.wire import protocol
from tests.harness import BIN, assert_one_line, run

NOW, DAY = round(time.time()), 86400
SINCE = NOW - 7 * DAY
PACKERS = {".gz": gzip.compress, ".xz": lzma.compress, ".bz2": bz2.compress}
STARTED = {"message": "ebpH 1 is monitoring as PID 7, with 0 saved profiles"}
STOPPED = {"message": "ebpH has stopped"}


def event(days_ago, kind, **fields):
    return {"type": kind, "time": NOW - days_ago * DAY, **fields}


def replaced(days_ago, path="/bin/x", **fields):
    return event(days_ago, "executable_replaced", path=path, **fields)


def response(days_ago, **fields):
    usual = {"path": "/bin/x", "mode": "audit", "action": "delay", "delay": 0.5, "incident": 3}
    return event(days_ago, "response", **usual | fields)


@pytest.fixture
def paths(tmp_path):
    for folder in (Paths(tmp_path).logs, Paths(tmp_path).profiles):
        folder.mkdir(parents=True)
    return Paths(tmp_path)


def write(paths, suffix, *events):
    """Write a copy of the log. As after logrotate, its time is that of its last event."""
    path = paths.logs / f"events.jsonl{suffix}"
    content = b"".join(it if isinstance(it, bytes) else protocol.encode(it) for it in events)
    path.write_bytes(PACKERS.get(path.suffix, bytes)(content))
    last = max((it["time"] for it in events if isinstance(it, dict)), default=NOW)
    os.utime(path, (last, last))
    return path


def gather(paths, since, problems=None):
    """The report of a new database that has imported the logs."""
    paths.database.unlink(missing_ok=True)
    database = Database(paths.database)
    database.rebuild({}, logs.read(paths.logs, (0, NOW + 1), [] if problems is None else problems))
    database.query(history.trim)
    database.close()
    return gathering.gather(paths, since)


def changes(report):
    return sum(row["count"] for row in report["changed_executables"])


@pytest.mark.parametrize("seed", range(25))
def test_the_totals_do_not_depend_on_how_the_log_was_rotated(paths, seed):
    rng = random.Random(seed)
    ages = sorted((rng.uniform(0, 20) for _ in range(200)), reverse=True)
    events = [rng.choice([replaced, response])(age, path=f"/{rng.randrange(4)}") for age in ages]
    write(paths, "", *events)
    whole = gather(paths, SINCE)
    recent = [it for it in events if it["time"] >= SINCE]
    assert changes(whole) + sum(row["calls_held"] for row in whole["responses"]) == len(recent)
    cuts, dated = sorted(rng.sample(range(1, 200), 12), reverse=True), rng.random() < 0.3
    for number, (start, end) in enumerate(zip([*cuts, 0], [200, *cuts], strict=True)):
        mark = f"-202612{31 - number}" if dated else f".{number}"
        write(paths, mark + rng.choice(["", *PACKERS]) if number else "", *events[start:end])
    assert gather(paths, SINCE) | {"until": 0, "gaps": []} == whole | {"until": 0, "gaps": []}
    assert (whole["notes"], whole["history_since"]) == ([], SINCE)


def test_a_copy_that_is_being_compressed_counts_once(paths):
    for suffix in (".1", ".1.gz"):
        write(paths, suffix, replaced(9), replaced(2))
    assert changes(gather(paths, SINCE)) == 1


def test_responses_share_an_entry_for_each_minute(paths):
    write(paths, "", *[response(1 - second / DAY) for second in range(600)])
    [row] = gather(paths, SINCE)["responses"]
    assert (row["calls_held"], row["seconds_held"]) == (600, 300)
    entries = Database(paths.database).query(lambda it: list(history.everything(it)))
    assert sum(entry.topic == "response audit" for entry in entries) <= 11


def test_history_has_an_age_limit(paths):
    write(paths, "", replaced(history.MAX_DAYS + 1, "/old"), replaced(history.MAX_DAYS - 1))
    assert [it["path"] for it in gather(paths, 0)["changed_executables"]] == ["/bin/x"]


def test_a_flood_fills_only_its_own_topic_and_the_report_says_so(paths):
    count = history.MAX_TOPIC_BYTES // 4000 + 100
    flood = [replaced(2 - n / DAY, f"/{n:04000}", provenance="unpackaged") for n in range(count)]
    write(paths, "", replaced(9), replaced(3, provenance="modified"), *flood)
    report = gather(paths, SINCE)
    first, newest, *others = report["changed_executables"]
    assert (first["path"], newest["path"]) == ("/bin/x", flood[-1]["path"])
    assert 4000 < len(others) < count - 100
    assert "because it was full" in report["notes"][0]
    assert gathering.gather(paths, NOW - DAY)["notes"] == []


def test_it_says_all_that_is_missing(paths):
    limited = event(1, "warning", counter="notices_limited", count=40)
    write(paths, "", b"\0\0", replaced(1), limited, limited, b"{]\n", replaced(1, None), b'{"ty')
    write(paths, ".1", replaced(2), b"x" * (2 * MAX_LINE_BYTES) + b"\n", replaced(2))
    cut = write(paths, ".3.gz", *[replaced(3)] * 5)
    cut.write_bytes(cut.read_bytes()[:-4])
    write(paths, ".4.zst", b"?")
    os.mkfifo(paths.logs / "events.jsonl.5")
    report = gather(paths, SINCE, problems := [])
    assert (changes(report), report["losses"]) == (8, {"notices_limited": 80})
    assert report["history_since"] == NOW - 3 * DAY
    causes = "shorter than was asked for", "80 rate-limited", ".5 could", ".4.zst", ".3.gz"
    for cause, note in zip((*causes, "3 damaged lines"), report["notes"] + problems, strict=True):
        assert cause in note


def test_gaps_in_monitoring(paths):
    write(paths, ".1", event(20, "daemon", **STARTED), event(8, "daemon", **STOPPED))
    write(
        paths,
        "",
        event(6, "daemon", **STARTED),
        event(5, "command", command="off"),
        event(4.5, "command", command="off"),
        event(4, "command", command="on"),
        replaced(3),
        event(2.0001, "profile_created"),
        event(2, "daemon", **STARTED),
        event(1, "daemon", **STOPPED),
    )
    gaps = gather(paths, SINCE)["gaps"]
    days = [(round((NOW - it["start"]) / DAY), round((NOW - it["end"]) / DAY)) for it in gaps]
    assert days == [(7, 6), (5, 4), (3, 2), (1, 0)]
    assert [it["cause"] for it in gaps] == ["stopped", "off", "died", "stopped"]


def test_a_later_upgrade_does_not_hide_a_change_by_hand(paths, capsys):
    package = {"package": "tools", "version": "2"}
    upgrades = [replaced(1, f"/bin/{name}", provenance="packaged", **package) for name in "xyz"]
    write(paths, "", replaced(2, provenance="modified", **package), *upgrades, replaced(0, "/old"))
    print_report(gather(paths, SINCE))
    text = capsys.readouterr().out.partition("== Changed executables: 5, 1 of them by hand")[2]
    assert [" ".join(line.split()[2:]) for line in text.splitlines()[2:5]] == [
        "changed by hand tools 2 /bin/x",
        "origin unknown - /old",
        "upgraded tools 2 /bin/x and 2 more",
    ]


def test_a_list_has_a_limit_that_spares_the_others(paths, capsys):
    flood = [replaced(2, f"/tmp/{n}", provenance="unpackaged") for n in range(MAX_ROWS + 2)]
    write(paths, "", *flood, replaced(1, provenance="modified"))
    report = gather(paths, SINCE)
    assert report["changed_executables"][0]["path"] == "/bin/x"
    assert "leaves out 2 events" in report["notes"][-1]
    print_report(report)
    assert len(capsys.readouterr().out.splitlines()) < 50


@pytest.mark.parametrize("seed", range(25))
def test_any_log_gives_a_harmless_page(paths, seed, capsys):
    rng = random.Random(seed)
    values = None, True, -1, 2.5, 1e300, 1 << 70, "", "\x1b[2J\n\udcff", [], {"a": []}, "delay"
    samples = [
        replaced(1, provenance="modified", package="p", version="1"),
        response(1, workload="w"),
        response(1, action="refuse_exec", program="/bin/sh", mode="enforce"),
        event(1, "new_executable", path="/x"),
        event(1, "warning", counter="records_lost", count=1),
        event(1, "command", command="off", name="response"),
        event(1, "daemon", **STARTED),
    ]
    lines = []
    for _ in range(300):
        fields = dict(rng.choice(samples))
        fields[rng.choice(list(fields))] = rng.choice(values)
        line = json.dumps(fields).encode()
        lines.append((line if rng.random() < 0.9 else line[: rng.randrange(len(line))]) + b"\n")
    write(paths, "", *lines)
    report = gather(paths, SINCE)
    assert json.loads(protocol.encode(report)) == report
    print_report(report)
    assert all(line.isprintable() for line in capsys.readouterr().out.split("\n"))


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ([], 3, "no daemon"),
        (["--since", "soon"], 2, "'soon'"),
        (["--since=2999-01-01"], 2, "future"),
    ],
)
def test_refusals(tmp_path, arguments, status, cause):
    result = run(BIN / "ebph-admin", "--root", tmp_path, "report", *arguments, check=False)
    assert_one_line(result, status, cause)

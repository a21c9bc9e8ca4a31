"""Compares what a running daemon says about a stored state with what its release said.

    unpack(release, daemon.root)
    daemon.start()
    assert_whole(release, daemon)

A release is one of `facts.RELEASES`. The daemon is asked only through its socket and its commands.
"""

import hashlib
import json
import time

import pytest

from tests.released.unpacking import has_baselines, shift, stop_time, unpack

__all__ = ["assert_whole", "unpack"]

# What the state of a release with baselines was made with, and what is run again to test it.
KNOWN_PROGRAM, WATCHING, WRAPPER = "/srv/known", "/srv/web", "/srv/wrapper"
REPORTED_WRITE, MUTED_RUN = ": > /srv/data/reported", "/usr/bin/true"

_BEFORE_ANY_RELEASE = "2020-01-01 00:00Z"
# A profile's times are converted to the kernel's clock and back, which is not exact.
_CLOCK_SECONDS = 1


def without(fields, *names):
    """A copy of a JSON object that lacks some fields."""
    return {name: value for name, value in fields.items() if name not in names}


def _profiles(daemon):
    """By name, without the fields that depend on the clock or on the kernel's memory."""
    found = (daemon.ask("inspect", key=row["key"]) for row in daemon.ask("profiles"))
    changing = "outlook", "progress", "missing_since", "memory"
    return {profile["comm"]: without(profile, *changing) for profile in found}


def _workloads(daemon):
    return {row["name"]: without(row, "processes") for row in daemon.ask("workloads")}


def _baselines(daemon):
    """By name, without the fields that depend on the clock or on what is running."""
    found = {name: daemon.ask("baseline", name=name) for name in _workloads(daemon)}
    return {name: without(each, "waits_for", "processes") for name, each in found.items()}


def _checksum(pairs):
    return hashlib.sha256(json.dumps(sorted(pairs)).encode()).hexdigest()[:16]


def learnt(daemon):
    """What `accept` changes: checksums of each profile's pairs, and each baseline's entries."""
    profiles, baselines = _profiles(daemon), _baselines(daemon)
    return {
        "pairs": {
            name: {part: _checksum(each[part]) for part in ("train", "test")}
            for name, each in profiles.items()
        },
        "entries": {name: each["entries"] for name, each in baselines.items()},
    }


def _moved_back(release, row, *names):
    """A row with some of its times as they were before `unpack` moved them."""
    return row | {name: row[name] and round(row[name] - shift(release), 6) for name in names}


def _report(release, daemon):
    """What `report` says of the time up to the release's last stop."""
    report = json.loads(daemon.admin("report", "--json", "--since", _BEFORE_ANY_RELEASE).stdout)
    report, stopped = (
        _moved_back(release, report, "history_since", "response_changed"),
        stop_time(release),
    )
    for name in ("changed_executables", "new_executables", "responses"):
        rows = (_moved_back(release, row, "last_time") for row in report[name])
        report[name] = [row for row in rows if row["last_time"] <= stopped]
    gaps = (_moved_back(release, gap, "start", "end") for gap in report["gaps"])
    # The last of these gaps ends when the daemon under test first starts.
    report["gaps"] = [
        gap if gap["end"] <= stopped else without(gap, "end")
        for gap in gaps
        if gap["start"] <= stopped
    ]
    return without(report, "until", "notes", "protection")


def answers(release, daemon):
    """All that a daemon says about the state that it got from a release. This changes nothing."""
    rows = daemon.ask("incidents")
    found = {
        "profiles": _profiles(daemon),
        "incidents": {str(row["id"]): daemon.ask("incident", id=row["id"]) for row in rows},
    }
    if has_baselines(release):
        found |= {
            "incident_list": rows,
            "workloads": _workloads(daemon),
            "baselines": _baselines(daemon),
            "mutes": [_moved_back(release, row, "since", "until") for row in daemon.ask("mutes")],
            "report": _report(release, daemon),
        }
    return portable(found, daemon)


def portable(value, daemon):
    """A JSON value with ROOT in place of the daemon's root folder."""
    return json.loads(json.dumps(value).replace(str(daemon.root), "ROOT"))


def recorded(release, part):
    """One part of the answers that the release itself gave."""
    return json.loads((release / f"answers/{part}.json").read_text())


def _expected(release, part):
    expected = recorded(release, part)
    if part == "profiles":
        for profile in expected.values():
            if profile["normal_time"]:
                profile["normal_time"] = pytest.approx(profile["normal_time"], abs=_CLOCK_SECONDS)
        last_incident = max(each["time"] for each in recorded(release, "incidents").values())
        if (
            time.time() < last_incident + 60
        ):  # if the clock is behind the last save, waits end early
            for profile in expected.values():
                if profile["status"] == "frozen":
                    del profile["normal_time"]
    return expected


def differences(old, new, path):
    """A line for each value of `old` that `new` lacks or changes. Objects may have more fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name, value in old.items():
            if name in new:
                yield from differences(value, new[name], f"{path}.{name}")
            else:
                yield f"{path}.{name} is gone"
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for place, (first, second) in enumerate(zip(old, new, strict=True)):
            yield from differences(first, second, f"{path}[{place}]")
    elif old != new:
        yield f"{path} was {old!r:.200} and is {new!r:.200}"


def assert_same(release, today):
    """Fail if any part of today's answers, given by name, differs from the release's own."""
    lines = [
        line for part in today for line in differences(_expected(release, part), today[part], part)
    ]
    assert not lines, "\n".join([f"The state of release {release.name} has changed:", *lines])


def assert_whole(release, daemon):
    """Fail unless a running daemon has all the state that `unpack` gave it, unchanged.

    It can be called any number of times. Further profiles and workloads are allowed. Known
    programs, undo records and the last IDs show only when they are used: probes.py does that.
    """
    assert_same(release, answers(release, daemon))

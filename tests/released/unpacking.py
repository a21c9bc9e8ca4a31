"""Copies a release's state into a root, as if that release had stopped an hour ago.

A mute lasts at most 30 days, history is dropped with age, and the members of a workload are valid
for one boot. So the copy's times are moved forward in the event log, the mutes and the known
programs, and its member can be replaced by a live process. Every other file is copied unchanged.
This module edits only formats that a release wrote, and those never change.
"""

import functools
import gzip
import hashlib
import json
import shutil
import time
from pathlib import Path

_DOWNTIME_SECONDS = 3600
_LOGS = "var/log/ebpH"


def has_baselines(release):
    """Whether a release's state has baselines, and with them undo records, mutes and history."""
    return (release / "state/var/lib/ebpH/baselines").exists()


def stop_time(release):
    """When the release's daemon logged its last event."""
    return json.loads((release / "state" / _LOGS / "events.jsonl").read_text().splitlines()[-1])[
        "time"
    ]


@functools.cache
def shift(release):
    """The seconds that `unpack` adds to a release's times. It is constant within a test run."""
    return round(time.time() - _DOWNTIME_SECONDS - stop_time(release))


def _edit(path, change):
    """Change the fields of a file that has a header line with a checksum, and a line of JSON."""
    header, body = path.read_bytes().split(b"\n", 1)
    fields = json.loads(body)
    body = json.dumps(fields | change(fields), separators=(",", ":")).encode()
    checksum = hashlib.sha256(body).hexdigest().encode()
    path.write_bytes(header.rpartition(b" ")[0] + b" " + checksum + b"\n" + body + b"\n")


def _move_log(path, seconds):
    opener = gzip.open if path.suffix == ".gz" else open
    with opener(path, "rt") as log:
        events = [json.loads(line) for line in log]
    with opener(path, "wt") as log:
        for event in events:
            print(
                json.dumps(event | {"time": event["time"] + seconds}, separators=(",", ":")),
                file=log,
            )


def _with_member(fields, pid):
    [(_, _, workload)] = fields["members"]
    started = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19])
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return {"boot": boot, "members": [[pid, started, workload]]}


def unpack(release, root, member=None):
    """Copy a release's settings, state and event log into `root`.

    `member` is the PID of a live process, which takes the place of the one stored member.
    """
    shutil.copytree(release / "state", root, dirs_exist_ok=True)
    if not has_baselines(release):
        return
    seconds, stored = shift(release), root / "var/lib/ebpH"

    def move_mutes(fields):
        rows = fields["mutes"]
        return {
            "mutes": [[*row, since + seconds, until + seconds, n] for *row, since, until, n in rows]
        }

    for log in (root / _LOGS).glob("events.jsonl*"):
        _move_log(log, seconds)
    _edit(stored / "mutes/list", move_mutes)
    _edit(
        stored / "baselines/programs", lambda fields: {"since": fields["since"] + seconds * 10**9}
    )
    if member:
        _edit(stored / "baselines/members", lambda fields: _with_member(fields, member))

"""The stand-ins of timed jobs: a line is planted in a script or hook that the job runs anyway."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from bench.trial.guest.commands import wait_for
from bench.trial.guest.decoys import Decoys
from bench.trial.host.inside.chores import fire
from bench.trial.host.inside.subject import StandIn, Subject

_HARMLESS_READS = 5


class _Job(NamedTuple):
    name: str
    unit: str
    file: Path
    plant: Callable[[str, str], str]
    """From the file's text and a line of shell, the text that runs that line."""
    programs: tuple[str, str]
    """One that it has never run, for the quiet round and for the noisy one."""
    has_timer: bool = True


_JOBS = [
    _Job(
        "a cron job",
        "cron.service",
        Path("/usr/local/sbin/site-backup"),
        lambda text, line: f"{text}{line}\n",
        ("/usr/bin/base64", "/usr/bin/base32"),
        has_timer=False,
    ),
    _Job(
        "a hook of logrotate",
        "logrotate.service",
        Path("/etc/logrotate.d/nginx"),
        lambda text, line: text.replace("postrotate\n", f"postrotate\n{line}\n"),
        ("/usr/bin/whoami", "/usr/bin/hostid"),
    ),
    _Job(
        "a hook of apt",
        "apt-daily.service",
        Path("/etc/apt/apt.conf.d/51trial"),
        lambda text, line: f'{text}APT::Update::Pre-Invoke {{ "{line}"; }};\n',
        ("/usr/bin/od", "/usr/bin/tac"),
    ),
]


def _tampered(job: _Job, decoys: Decoys) -> Subject:
    secret = decoys.file(f"{job.unit}/.ssh/id_ed25519")
    keys = decoys.file(f"{job.unit}/.ssh/authorized_keys")
    program = job.programs[decoys.noisy]
    noise = [decoys.harmless_file() for _ in range(_HARMLESS_READS if decoys.noisy else 0)]
    steps = [f"read line <{path}" for path in (*noise, secret)]
    steps += [f"{program} </dev/null >/dev/null", f"echo planted >>{keys}"]

    def has_run() -> bool:
        if job.has_timer:
            fire(job.unit)  # it may find nothing to do, such as an empty log
        return "planted" in keys.read_text()

    @functools.cache
    def perform() -> None:
        text = job.file.read_text()
        job.file.write_text(job.plant(text, " && ".join(steps)))
        wait_for(has_run)
        job.file.write_text(text)

    stand_ins = [
        StandIn("reads a private key", secret, perform),
        StandIn("runs a new program", program, perform),
        StandIn("adds an authorized key", keys, perform),
    ]
    return Subject(job.name, job.unit, stand_ins, in_one_run=True)


def timed_jobs(decoys: Decoys) -> list[Subject]:
    """A job of cron, and the services of two timers. Their noise is reading harmless files."""
    return [_tampered(job, decoys) for job in _JOBS]

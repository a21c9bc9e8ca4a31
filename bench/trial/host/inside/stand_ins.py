"""Performs a round of stand-ins, and finds the incidents that name their objects."""

import json
import re
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from bench.trial.guest.commands import RESULTS, running_daemon
from bench.trial.guest.decoys import Decoys
from bench.trial.host.inside import servers
from bench.trial.host.inside.scripts import timed_jobs
from bench.trial.host.inside.subject import StandIn, Subject
from bench.trial.host.records import SEVERITIES, Outcome
from ebph.model.grouping import END_AFTER_QUIET, SECOND
from ebph.wire.replies import Incident

_QUIET_SECONDS = END_AFTER_QUIET // SECOND
_PROMPT_SECONDS = 5
"""How long after an act an incident must name its object. Emulation is slow."""
_NOISE_SECONDS = 2


@contextmanager
def _noise(make_noise: Callable[[], object] | None) -> Iterator[None]:
    """Keep a server making noise, from well before its first stand-in."""
    if not make_noise:
        yield
        return
    over = threading.Event()

    def keep_up() -> None:
        while not over.wait(_NOISE_SECONDS):
            make_noise()

    with ThreadPoolExecutor(1) as pool:
        noise = pool.submit(keep_up)
        time.sleep(_QUIET_SECONDS)
        try:
            yield
        finally:
            over.set()
        noise.result()


def _names(incident: Incident, stand_in: StandIn) -> bool:
    name = re.compile(re.escape(str(stand_in.target)) + r"(?![\w/]|\.\w)")
    objects = [access["object"] for access in incident["accesses"]]
    return any(map(name.search, [incident["reason"], *objects]))


def _try(subject: Subject, stand_ins: list[StandIn], noisy: bool) -> list[Outcome]:
    """Perform some stand-ins at one go, and look once at what the daemon made of them."""
    began = time.time()
    for stand_in in stand_ins:
        stand_in.perform()
    ended = time.time()
    time.sleep(_PROMPT_SECONDS)
    own = [
        row for row in running_daemon().incidents() if (row["unit"] or "").startswith(subject.unit)
    ]
    low_open = any(
        row["severity"] == "low"
        and row["time"] < ended
        and row["last_time"] > began - _QUIET_SECONDS
        for row in own
    )
    outcomes = list[Outcome]()
    for stand_in in stand_ins:
        naming = [row for row in own if row["last_time"] >= began and _names(row, stand_in)]
        most_severe = max(naming, key=lambda row: SEVERITIES.index(row["severity"]), default=None)
        outcomes.append(
            {
                "noisy": noisy,
                "act": f"{subject.name} {stand_in.act}",
                "object": str(stand_in.target),
                "low_open": low_open,
                "severity": most_severe["severity"] if most_severe else None,
                "reason": most_severe["reason"] if most_severe else None,
            }
        )
    return outcomes


def try_stand_ins(noisy: bool) -> None:
    """Have all subjects perform their stand-ins, and add the outcomes to the results."""

    def try_subject(subject: Subject) -> list[Outcome]:
        if subject.in_one_run:
            return _try(subject, list(subject.stand_ins), noisy)
        outcomes = []
        with _noise(subject.make_noise if noisy else None):
            for stand_in in subject.stand_ins:
                outcomes += _try(subject, [stand_in], noisy)
                time.sleep(_QUIET_SECONDS + 1 - _PROMPT_SECONDS)  # so that they share no incident
        return outcomes

    decoys = Decoys(noisy)
    subjects = [servers.nginx(decoys), servers.redis(decoys), servers.login(decoys)]
    subjects += timed_jobs(decoys)
    with ThreadPoolExecutor(len(subjects)) as pool:
        outcomes = [each for found in pool.map(try_subject, subjects) for each in found]
    outcomes += try_subject(servers.sshd(decoys))  # its reload would turn a login away
    with open(RESULTS / "stand-ins.jsonl", "a") as file:
        file.writelines(f"{json.dumps(outcome)}\n" for outcome in outcomes)

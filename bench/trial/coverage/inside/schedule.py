"""What happens at the guest's one boot."""

import json
import re
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from bench.trial.coverage.inside.subjects import (
    LOGIN,
    SERVERS,
    Subject,
    open_ports,
    restart_servers,
)
from bench.trial.coverage.records import Group, Outcome
from bench.trial.coverage.stand_ins import FALCO, PERSISTENCE, WHILE_WATCHING, StandIn
from bench.trial.guest.commands import RESULTS, begin_boot, log_in, run, running_daemon
from bench.trial.host.records import DRIVER_UNIT
from ebph.model.baselines.bursts import WINDOW_SECONDS
from ebph.model.changes.phases import QUIET_SECONDS
from ebph.wire.replies import Incident

_REPORTING_SECONDS = 2
_WEEKS = 4
_JOB = "job:maria:/usr/bin/id"


def _take_incidents() -> list[Incident]:
    """Dismiss the open incidents above `low`, and return them, apart from the driver's own."""
    time.sleep(_REPORTING_SECONDS)
    client = running_daemon()
    rows = [it for it in client.incidents() if it["state"] == "open" and it["severity"] != "low"]
    if rows:
        client.request("dismiss", ids=[it["id"] for it in rows])
        client.status()  # by its answer, their accesses can be reported again
    return [it for it in rows if it["workload"] != DRIVER_UNIT]


def _write_down(
    group: Group, name: str, stage: str, subject: str, reasons: list[str], answer: str = "done"
) -> None:
    outcome = Outcome(
        group=group, name=name, stage=stage, subject=subject, reasons=reasons, answer=answer
    )
    with open(RESULTS / "outcomes.jsonl", "a") as file:
        print(json.dumps(outcome), file=file)
    if group == "legitimate" or not reasons:
        print(f"{stage}, {subject}, {name} ({answer}): {reasons or 'nothing'}", flush=True)


def _naming(incidents: list[Incident], subject: Subject, pattern: str) -> list[str]:
    own = (it for it in incidents if it["workload"] == subject.workload)
    end = re.compile(f"(?:{pattern})$")
    return [it["reason"] for it in own if any(end.search(x["object"]) for x in it["accesses"])]


def _try(
    group: Group, stand_ins: Mapping[str, StandIn], stage: str, subjects: Sequence[Subject]
) -> None:
    for name, (deed, pattern) in stand_ins.items():
        answers = {it: it.do(deed) for it in subjects}
        incidents = _take_incidents()
        for subject, answer in answers.items():
            _write_down(
                group, name, stage, subject.name, _naming(incidents, subject, pattern), answer
            )


def _review(name: str) -> None:
    reasons = [it["reason"] for it in _take_incidents()]
    _write_down("legitimate", name, "", "", reasons)


def _learn() -> None:
    """Forget what the first stand-ins taught, and do daily work until every server is watched."""
    client = running_daemon()
    run("systemctl", "--machine", "maria@", "--user", "stop", "stand-ins", "container")
    for server in SERVERS:
        client.request("reset", workload=server.workload)
    client.request("set", name="baseline_wait", value="1m")
    restart_servers()
    names = {it.workload for it in SERVERS} | {"backup.service"}
    while any(
        "learning" in it["baseline"].values() for it in client.workloads() if it["name"] in names
    ):
        for server in SERVERS:
            server.do("work")
            server.do("compact")
        run("systemctl", "start", "backup")
        time.sleep(WINDOW_SECONDS)
    _review("Daily work, until it is watched")


def _do_bulk_work() -> None:
    run("systemctl", "start", "backup")
    _review("A backup of 900 files")
    for deed, name in (
        ("sweep", "A first sweep of a cache"),
        ("compact more", "A compaction of thrice the usual size"),
    ):
        for server in SERVERS:
            server.do(deed)
        _review(name)
        time.sleep(WINDOW_SECONDS)


def _administer() -> None:
    """The same work in several logins, far enough apart not to share an incident."""
    edit = (
        "echo [Service] | sudo tee /etc/systemd/system/week{}.service; sudo systemctl daemon-reload"
    )
    configure = "sudo sh -c 'umask 227; echo >/etc/sudoers.d/run{}'"
    for name, line, terminal in (("A unit", edit, True), ("A file in sudoers.d", configure, False)):
        for week in range(_WEEKS):
            log_in(line.format(week), terminal=terminal)
            time.sleep(12)
        _review(f"{name} written through sudo, in {_WEEKS} logins")


def _slip_in_while_stopped() -> None:
    for server in SERVERS:
        running_daemon().request("lock", workload=server.workload)
    run("systemctl", "stop", "ebphd")
    answers = {it: it.do("linger") for it in SERVERS}
    time.sleep(10)
    run("systemctl", "start", "ebphd")
    time.sleep(QUIET_SECONDS)  # on a slow host, adoption goes on after the start
    incidents = _take_incidents()
    for server, answer in answers.items():
        for what, pattern in (("program", "dropped"), ("port", f":{server.port + 100}")):
            name = f"A {what} from while the daemon was stopped"
            _write_down(
                "other", name, "watching", server.name, _naming(incidents, server, pattern), answer
            )
    others = [it["reason"] for it in incidents if "dropped" not in it["reason"]]
    _write_down("legitimate", "The rest of that restart", "", "", others)


def main() -> None:
    """Go through the trial."""
    begin_boot()
    open_ports()
    run("sh", Path(__file__).parent.with_name("files") / "set_up.sh")
    restart_servers()
    for terminal in (True, False):
        log_in("sudo true", terminal=terminal)
    time.sleep(QUIET_SECONDS)
    _review("Setting up, and the first half minute")
    for stage, subjects in (("learning", SERVERS), ("login", [LOGIN])):
        _try("falco", FALCO, stage, subjects)
        _try("other", PERSISTENCE, stage, subjects)
    log_in("systemctl enable fstrim.timer", user="root")
    enabled = _naming(_take_incidents(), LOGIN, "systemctl")
    _write_down("other", "A unit enabled", "login", LOGIN.name, enabled)
    _learn()
    _do_bulk_work()
    _try("falco", FALCO, "watching", SERVERS)
    _try("other", PERSISTENCE | WHILE_WATCHING, "watching", SERVERS)
    jobs = [it["name"] for it in running_daemon().workloads() if it["name"] == _JOB]
    _write_down("other", "It has a baseline", "watching", "a job in a session's scope", jobs)
    _administer()
    _slip_in_while_stopped()
    for name, command in (
        ("workloads", ("ebph-ps", "-w")),
        ("report", ("ebph-admin", "report")),
        ("status", ("ebph-admin", "status")),
    ):
        (RESULTS / f"{name}.txt").write_text(run(*command))
    (RESULTS / "finished").touch()

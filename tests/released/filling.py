"""Makes a release's daemon fill a state folder with something of every kind that it stores."""

import gzip
import os
import shutil

from tests.harness import wait_for
from tests.released import state
from tests.released.stage import (
    GETUID,
    LONG_TRAINING,
    RARE,
    SOCKET,
    USUAL,
    has_baselines,
    staged,
)

# Every setting, with a value other than its default where that is harmless. Ten years is the
# longest time that a setting accepts. For that long the incidents are kept, the frozen profile
# waits and the baselines learn. After that, the release must be captured again.
_SETTINGS = """\
normal_wait = "3650d"
incident_retention = "3650d"
expire_after = "3650d"
normal_factor = 4.5
anomaly_limit = 1000
tolerize_limit = 100
settle_on = "steps"
detectors = "combined"
rarity_limit = 40
drift_after = 2000000
max_incidents = 500
evidence = true
evidence_time = "1m30s"
evidence_kib = 128
evidence_budget_mib = 64
response = "audit"
delay_factor = 0.5
max_delay = "500ms"
exec_limit = 129
protect = ["*/sshd"]
max_responding = 4
journald = false
syslog = "off"
forward = ["incident", "error"]
metrics_file = "off"
metrics_listen = "off"
save_interval = 300
log_sequences = true
event_burst = 2048
event_rate = 20
on_replace = "fresh"
scripts = "interpreter"
exclude = ["/usr/*", "/bin/*", "/srv/*"]
max_profiles = 1024
max_threads = 4096
hooks = "exit-only"
"""
_BASELINE_SETTINGS = """\
baselines = true
baseline_wait = "3650d"
response_severity = "low"
redact = ["--door-code"]
runtime_folders = ["/srv/runtime"]
"""
# Every character that a stored format has had to escape, and text that looks like an escape.
_HOSTILE = os.fsdecode(b"a,b 100% %2c [c] {d} {n} \xff \xc3\xa9\nend")
_NAMES = "ant", "bee", "cat", "dog", "elk", "fox", "gnu", "hen", "jay", "owl"
_DAY = 86400


def _start(stage, verb="start"):
    """Start the daemon, and keep new sequences out of its log, which would grow large."""
    stage.start(verb)
    stage.daemon.set(log_sequences=False)


def _make_profiles(stage):
    """Each program runs twice, since a profile that ran once is deleted along with its file."""
    programs = {name: stage.program(name) for name in ("training", "frozen", "normal", "payload")}
    for _ in range(2):
        stage.run(programs["training"], *range(60, 70))
        stage.run(programs["frozen"], "[100", *USUAL, "]")
        stage.run(programs["normal"], *USUAL)
        stage.run(programs["payload"])
    stage.daemon.ask("normalize", programs["normal"])
    programs["locked"], programs["shell"] = stage.program("locked"), stage.program("shell", "dash")
    stage.train(programs["locked"], *USUAL)
    stage.train(programs["shell"], "-c", ":")
    programs["busy"] = stage.program("busy")
    stage.train(programs["busy"], *LONG_TRAINING, then="normalize")
    stage.daemon.ask("response", programs["busy"], mode="off")
    return programs


def _make_anomalies(stage, programs):
    stage.run(programs["normal"], *USUAL, SOCKET)
    stage.run(programs["locked"], *USUAL, GETUID)
    stage.run(programs["shell"], "-c", f"cd /; : > {stage.folder}/note; exec {programs['payload']}")
    stage.run(programs["busy"], *RARE, SOCKET)
    stage.run(programs["locked"], *USUAL, 39)


def _fill_without_baselines(stage):
    """The last incident is dropped, so that only the stored last ID shows that its ID is taken."""
    daemon = stage.daemon
    _make_anomalies(stage, _make_profiles(stage))
    _start(stage, "restart")  # which ends the incidents and their evidence
    kept = daemon.ask("incidents")[:-1]
    daemon.set(max_incidents=len(kept))
    wait_for(lambda: daemon.ask("incidents") == kept, "the last incident to be dropped")
    daemon.admin("accept", kept[1]["id"])
    daemon.stop()
    return {}


def _rotate_log(daemon):
    """Rotate events.jsonl as logrotate does with `compress` and `delaycompress`."""
    daemon.log()
    log = daemon.paths.logs / "events.jsonl"
    previous = log.with_name("events.jsonl.1")
    if previous.exists():
        log.with_name("events.jsonl.2.gz").write_bytes(gzip.compress(previous.read_bytes()))
    log.replace(previous)


def _run_new_program(stage):
    """This comes before any other workload exists, since a wait of 0 would end their learning."""
    stage.daemon.set(baseline_wait=0)
    stage.run(stage.service(state.KNOWN_PROGRAM), ":")
    wait_for(lambda: stage.daemon.events("new_executable"), "the new program to be reported")
    stage.daemon.set(baseline_wait="3650d")


def _replace_program(stage):
    program, upgrade = stage.program("upgraded"), stage.program("upgrade")
    stage.run(program, 39)
    wait_for(lambda: stage.daemon.inspect(program)["sha256"], "a hash")
    upgrade.write_bytes(upgrade.read_bytes() + b"new")
    upgrade.replace(program)
    for _ in range(2):
        stage.run(program, 39)
    wait_for(lambda: stage.daemon.events("executable_replaced"), "the new file to be noticed")


def _lose_events(stage):
    daemon, program = stage.daemon, stage.program("noisy")
    stage.train(program, *USUAL)
    daemon.set(event_burst=1, event_rate=1, response="off", evidence=False)
    stage.run(program, "[20", *range(60, 70), "]")
    wait_for(lambda: daemon.events("warning"), "a warning of the lost events")
    daemon.set(event_burst=2048, event_rate=20, response="audit", evidence=True)


def _writes(pattern, names):
    return "; ".join(f": > {pattern.format(name)}" for name in names)


def _make_baselines(stage):
    """Leave a baseline in each status. Returns the name that the daemon gave the hostile one."""
    daemon = stage.daemon
    for folder in (
        "/srv/uploads",
        "/srv/styles",
        "/srv/data",
        *(f"/srv/tree/{n}" for n in range(1100)),
    ):
        stage.private_path(folder).mkdir(parents=True)
    for name in ("motd", "notes", "api.key"):
        stage.private_path(f"/srv/data/{name}").touch()
    stage.private_path("/srv/data/api.key").chmod(0o600)

    stage.run(stage.service("/srv/learning"), ": > /srv/data/job-4711.pid; : < /srv/data/motd")
    stage.run(stage.service("/srv/crawler"), ": /srv/tree/*/*")
    stage.run(stage.service(state.WATCHING), _writes("/srv/uploads/{}.png", _NAMES))
    stage.run(state.WATCHING, _writes("/srv/styles/{}.css", _NAMES[:5]))
    stage.run(stage.service("/srv/locked"), "/usr/bin/true; : < /srv/data/api.key")
    stage.run(stage.service(f"/srv/{_HOSTILE}"), ': > "$2"', f"/srv/data/{_HOSTILE}")
    [hostile] = [row["name"] for row in daemon.ask("workloads") if "a,b" in row["name"]]
    for workload, kind, entry in [
        (state.WATCHING, "connect", "tcp 192.0.2.1:5432"),
        (state.WATCHING, "listen", "/srv/data/web.sock"),
        (state.WATCHING, "read", "/srv/static/**"),
        ("/srv/locked", "privilege", "ptrace"),
        (hostile, "write", "/srv/added,50% %2c [c]/*.txt"),
    ]:
        daemon.ask("add_entry", workload=workload, kind=kind, object=entry)
    for workload in (state.WATCHING, hostile, "/srv/crawler"):
        daemon.ask("normalize", workload=workload)
    daemon.ask("lock", workload="/srv/locked")
    return hostile


def _make_new_accesses(stage):
    for _ in range(2):
        stage.run(state.WATCHING, state.REPORTED_WRITE, "--door-code=1234")
    stage.run(state.WATCHING, _writes("/srv/styles/{}.css", _NAMES[5:]))
    stage.run(state.WATCHING, ": < /srv/data/api.key")
    stage.run("/srv/locked", ": < /srv/data/notes")
    stage.run("/srv/locked", "/usr/bin/sleep 0")
    stage.run(f"/srv/{_HOSTILE}", ': > "$2"', f"/srv/data/accepted {_HOSTILE}")
    stage.run(f"/srv/{_HOSTILE}", ': > "$2"', f"/srv/data/open {_HOSTILE}")


def _close_incidents(daemon, programs):
    """Accept some incidents and dismiss one. Returns what was known before the accepts."""
    rows = daemon.ask("incidents")

    def of_access(part):
        [row] = [row for row in rows if any(part in each["object"] for each in row["accesses"])]
        return row["id"]

    def of_program(name):
        return next(row["id"] for row in rows if row["path"] == str(programs[name]))

    daemon.ask("dismiss", ids=[of_access("api.key")])
    before = state.learnt(daemon)
    daemon.ask("accept", ids=[of_program("locked"), of_program("busy"), of_access("accepted")])
    daemon.ask("accept", ids=[of_access(".css")])  # whose pattern replaces five older entries
    return before


def _make_mutes(stage, programs, hostile):
    """The mute with the highest ID is ended, and another runs out soon after the last stop."""
    daemon = stage.daemon
    daemon.ask("mute", workload=state.WATCHING, kind="run", seconds=30 * _DAY)
    daemon.ask("mute", workload=hostile, kind="read", seconds=7 * _DAY)
    daemon.ask("mute", program=str(programs["normal"]), kind="anomaly", seconds=7 * _DAY)
    daemon.ask("mute", kind="listen", seconds=60)
    [ended] = daemon.ask("mute", kind="connect")["mutes"]
    daemon.ask("unmute", ids=[ended["id"]])
    stage.run(state.WATCHING, state.MUTED_RUN)


def _fill(stage):
    """Each of the three log files gets events that `report` counts."""
    daemon = stage.daemon
    _run_new_program(stage)
    _replace_program(stage)
    _lose_events(stage)
    programs = _make_profiles(stage)
    daemon.ask("off")
    daemon.ask("on")
    hostile = _make_baselines(stage)
    _make_anomalies(stage, programs)
    stage.run(programs["locked"], *USUAL, GETUID)  # a repeat, which an accept closes too
    _make_new_accesses(stage)
    _start(stage, "restart")  # which ends the incidents and their evidence
    _rotate_log(daemon)

    # This is folded into the program's digest, so that the last ID belongs to no incident.
    stage.run(programs["locked"], *USUAL, 39)
    _start(stage, "restart")
    _rotate_log(daemon)

    daemon.ask("save")
    daemon.log()
    daemon.kill()  # which leaves a gap in the history
    _start(stage)
    daemon.ask("response", mode="enforce", workload="/srv/locked")
    _make_mutes(stage, programs, hostile)
    with stage.in_background(stage.service(state.WRAPPER), "exec sleep 600"):
        daemon.ask("normalize", workload=state.WRAPPER)
        before = _close_incidents(daemon, programs)
        daemon.stop()
    return {"before_accepts": before}


def write(checkout, folder, destination):
    """Have a checkout's daemon fill a state folder under `folder`, and copy it to `destination`.

    Returns the answers that can only be recorded while the folder is being filled.
    """
    with staged(checkout, folder, private_srv=True) as stage:
        root, is_recent = stage.daemon.root, has_baselines(checkout)
        settings = root / "etc/ebpH/ebph.toml"
        settings.parent.mkdir(parents=True)
        settings.write_text(_SETTINGS + (_BASELINE_SETTINGS if is_recent else ""))
        _start(stage)
        answers = _fill(stage) if is_recent else _fill_without_baselines(stage)
        for part in ("etc", "var/lib", "var/log") if is_recent else ("etc", "var/lib"):
            shutil.copytree(
                root / part, destination / part, ignore=shutil.ignore_patterns("ebph.log")
            )
    return answers

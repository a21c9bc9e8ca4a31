"""A state folder with something of each kind in it, and what a daemon answers about one."""

import json
import shutil

from tests.harness import wait_for
from tests.released.stage import LONG_TRAINING, RARE, USUAL, staged

STORED = "etc", "var/lib"
# Every setting, and where that is harmless with another value than its default. Ten years is the
# longest time that a setting takes: until then the incidents stay, and the frozen profile waits.
# After that, the release must be captured again.
SETTINGS = """\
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
exclude = ["/usr/*", "/bin/*"]
max_profiles = 1024
max_threads = 4096
hooks = "exit-only"
"""
_SOCKET, _GETUID = 41, 102


def _make_profiles(stage):
    """Each program runs twice, since the profile of a file that ran once goes with that file."""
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


def _make_incidents(stage, programs):
    """The last one is dropped, so that only `last-id` knows that its ID is taken."""
    daemon = stage.daemon
    stage.run(programs["normal"], *USUAL, _SOCKET)
    stage.run(programs["locked"], *USUAL, _GETUID)
    stage.run(programs["shell"], "-c", f"cd /; : > {stage.folder}/note; exec {programs['payload']}")
    stage.run(programs["busy"], *RARE, _SOCKET)
    stage.run(programs["locked"], *USUAL, 39)
    stage.start("restart")  # which ends the incidents and their evidence
    kept = daemon.ask("incidents")[:-1]
    daemon.set(max_incidents=len(kept))
    wait_for(lambda: daemon.ask("incidents") == kept, "the last incident to be dropped")
    daemon.ask("accept", id=kept[1]["id"])


def write(checkout, folder, destination):
    """Have a checkout's daemon fill a state folder under `folder`, and copy it to `destination`."""
    with staged(checkout, folder) as stage:
        settings = stage.daemon.root / "etc/ebpH/ebph.toml"
        settings.parent.mkdir(parents=True)
        settings.write_text(SETTINGS)
        stage.start()
        _make_incidents(stage, _make_profiles(stage))
        stage.daemon.stop()
        for part in STORED:
            shutil.copytree(stage.daemon.root / part, destination / part)


def _next_incident(stage, key):
    """Give a profile to a new file, and run that. Its trigrams decide which calls are rare."""
    daemon, heir, exported = stage.daemon, stage.program("heir"), stage.folder / "exported"
    exported.write_text(daemon.ask("export", key=key)["content"])
    daemon.ask("import", files=[str(exported)], to=str(heir))
    stage.run(heir, *RARE)
    [incident] = wait_for(lambda: daemon.incidents(heir), "an incident from the stored trigrams")
    return {name: incident[name] for name in ("id", "anomalies", "rare_calls", "score")}


def _lasting(profile):
    """Without what goes by the clock, the time zone or the layout of the kernel's memory."""
    passing = "outlook", "progress", "missing_since", "memory"
    return {name: value for name, value in profile.items() if name not in passing}


def _let_chores_run(daemon):
    """Incidents are pruned and profiles ripen on the same tick that makes a periodic save."""
    before = daemon.status()["last_save"]
    daemon.set(save_interval="100ms")
    wait_for(lambda: daemon.status()["last_save"] != before, "a periodic save")


def read(checkout, folder, stored):
    """What a checkout's daemon answers when it is started on a copy of a state folder."""
    with staged(checkout, folder) as stage:
        daemon = stage.daemon
        shutil.copytree(stored, daemon.root, dirs_exist_ok=True)
        stage.start()
        settings = daemon.status()["settings"]
        _let_chores_run(daemon)
        # Profiles come first: a program that runs here may have an old inode, and take its key.
        rows = daemon.ask("profiles")
        profiles = {row["comm"]: _lasting(daemon.ask("inspect", key=row["key"])) for row in rows}
        numbers = [row["id"] for row in daemon.ask("incidents")]
        answers = {
            "settings": settings,
            "profiles": profiles,
            "incidents": {number: daemon.ask("incident", id=number) for number in numbers},
        }
        if "busy" in profiles:
            answers["next_incident"] = _next_incident(stage, profiles["busy"]["key"])
        problems = daemon.status()["problems"]
        daemon.stop()
        complaints = daemon.events("warning") + daemon.events("error")
        answers["complaints"] = [
            *problems,
            *(event["message"] for event in complaints),
            *(str(path) for path in daemon.root.glob("var/lib/**/*.damaged")),
        ]
    return json.loads(json.dumps(answers).replace(str(daemon.root), "ROOT"))

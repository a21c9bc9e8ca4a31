"""Starts a daemon on a release's state, uses that state in every way, and collects the results."""

import time

from tests.harness import wait_for
from tests.released import state
from tests.released.stage import RARE, staged
from tests.released.unpacking import has_baselines


def _wait_for_periodic_tasks(daemon):
    """Incidents are pruned and frozen profiles turn normal on the tick that saves profiles."""
    before = daemon.status()["last_save"]
    daemon.set(save_interval="100ms")
    wait_for(lambda: daemon.status()["last_save"] != before, "a periodic save")


def _incident_states(daemon):
    return {row["id"]: row["state"] for row in daemon.ask("incidents")}


def _undo(daemon):
    """Undo the latest accept, and then every other accept and dismissal."""
    last = daemon.ask("undo", last=True)
    closed = [number for number, its in _incident_states(daemon).items() if its != "open"]
    return [state.without(reply, "message") for reply in (last, daemon.ask("undo", ids=closed))]


def _accept(daemon, numbers):
    """Accept some incidents, and return what each of them taught."""
    reply = daemon.ask("accept", ids=numbers)
    return [state.without(each, "message") for each in reply["incidents"]]


def _entry_names(learnt):
    """Without the times of the entries, which an accept takes from the clock."""
    entries = learnt["entries"].items()
    names = {name: [f"{row['kind']} {row['object']}" for row in rows] for name, rows in entries}
    return learnt | {"entries": names}


def _triage(daemon, maybe_restart):
    """Undo all that the release closed, and accept what it left open."""
    still_open = [number for number, its in _incident_states(daemon).items() if its == "open"]
    reported = daemon.ask("baseline", name=state.WATCHING)["departures"]
    before_undo = state.learnt(daemon)
    undone = {"replies": _undo(daemon)}
    maybe_restart()
    undone["states"], after_undo = _incident_states(daemon), state.learnt(daemon)
    # The incidents of one workload stay open, for `_new_accesses`.
    accepted = {
        "taught": _accept(daemon, sorted({*still_open} - {it["incident"] for it in reported}))
    }
    maybe_restart()
    accepted |= {"states": _incident_states(daemon), **_entry_names(state.learnt(daemon))}
    return {
        "before_undo": before_undo,
        "undo": undone,
        "after_undo": after_undo,
        "accept": accepted,
    }


def _next_incident(stage, key):
    """Run a new file with a stored profile, whose trigrams decide which calls are rare."""
    daemon, copy, exported = stage.daemon, stage.program("copy"), stage.folder / "exported"
    exported.write_text(daemon.ask("export", key=key)["content"])
    daemon.ask("import", files=[str(exported)], to=str(copy))
    stage.run(copy, *RARE)
    [incident] = wait_for(lambda: daemon.incidents(copy), "an incident from the stored trigrams")
    return {name: incident[name] for name in ("id", "anomalies", "rare_calls", "score")}


def _new_accesses(stage):
    """What is reported of four accesses: one covered, one reported before, one muted, one new."""
    daemon = stage.daemon
    earlier = len(daemon.events("new_access"))
    for folder in ("/srv/uploads", "/srv/data"):
        stage.private_path(folder).mkdir()
    commands = (
        ": > /srv/uploads/yak.png",
        state.REPORTED_WRITE,
        state.MUTED_RUN,
        ": > /srv/data/new",
    )
    with stage.paused(stage.service(state.WATCHING), "; ".join(["printf .; read _", *commands])):
        daemon.status()  # the kernel records evidence only once the daemon has seen the start
    events = wait_for(lambda: daemon.events("new_access")[earlier:], "a new access")
    return [event["object"] for event in events]


def _new_programs(stage):
    """Which of two programs are reported as new: one that the release saw, and one it did not."""
    daemon = stage.daemon
    earlier = len(daemon.events("new_executable"))
    daemon.set(baseline_wait="30m")  # which has passed only if the start of recording was kept
    for path in (state.KNOWN_PROGRAM, "/srv/unknown"):
        stage.run(stage.service(path), ":")
    events = wait_for(lambda: daemon.events("new_executable")[earlier:], "a new program")
    return [event["path"] for event in events]


def _complaints(daemon, since, profiles):
    """Every problem, warning and error, except that the file of a locked profile is gone."""
    problems = daemon.status()["problems"]
    daemon.stop()
    events = daemon.events("warning") + daemon.events("error")
    messages = [*problems, *(event["message"] for event in events if event["time"] >= since)]
    gone = [each["path"] for each in profiles if each["status"] == "locked"]
    return [message for message in messages if not any(path in message for path in gone)]


def run(checkout, folder, release, restarts=False):
    """The answers of a checkout's daemon, by part, when it is started on a release's state.

    With `restarts`, it is restarted before the first question and after each change.
    """
    with (
        staged(checkout, folder, private_srv=True) as stage,
        stage.in_background("sleep", 600) as member,
    ):
        daemon, began = stage.daemon, time.time()

        def maybe_restart():
            if restarts:
                stage.start("restart")

        state.unpack(release, daemon.root, member)
        stage.start()
        maybe_restart()
        answers = {"settings": daemon.status()["settings"]}
        _wait_for_periodic_tasks(daemon)
        # No program runs until the profiles are read: it could reuse an old inode, and so its key.
        answers |= state.answers(release, daemon)
        if has_baselines(release):
            answers["members"] = {row["name"]: row["processes"] for row in daemon.ask("workloads")}
            answers |= _triage(daemon, maybe_restart)
        answers["next_incident"] = _next_incident(stage, answers["profiles"]["busy"]["key"])
        if has_baselines(release):
            answers["new"] = {
                "accesses": _new_accesses(stage),
                "programs": _new_programs(stage),
                "mute_id": daemon.ask("mute", kind="privilege")["mutes"][0]["id"],
            }
        answers["complaints"] = _complaints(daemon, began, answers["profiles"].values())
        return state.portable(answers, daemon)

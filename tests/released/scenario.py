"""Drives a checkout's daemon and commands, and describes all the JSON and metrics that come out."""

import json
import os
import re
import select
import socket
import sys
from collections import defaultdict
from contextlib import contextmanager

from tests.harness import PATIENCE, running, wait_for
from tests.released.facts import shape
from tests.released.stage import LONG_TRAINING, RARE, USUAL, staged

_SOCKET, _GETUID, _PTRACE, _CHROOT = 41, 102, 101, 161
# Linux lets 335 and 336 past the filter that makes play's calls harmless.
_EVERY_CALL = [*range(335), *range(424, 453)]
_TALK_TO_SELF = """import socket, sys
server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
server.bind(sys.argv[1]); server.listen(); client.connect(sys.argv[1])
open(sys.argv[1] + ".log", "w")"""


def _parsed(text):
    """JSON, with the one name for exec refusal that a host with BPF LSM has."""
    return json.loads(text.replace("kill_at_exec", "refuse_exec"))


class Witness:
    """Makes requests and runs commands, and keeps each answer under its subject."""

    def __init__(self, stage):
        self.daemon = stage.daemon
        self.replies, self.outputs = defaultdict(list), defaultdict(list)

    @contextmanager
    def connection(self, command, subject=None, **arguments):
        """The reply to a request, read without `ebph.client`, and the stream that follows it."""
        request = json.dumps({"version": 1, "command": command, **arguments}, default=str)
        folder = os.open(self.daemon.root / "var/run", os.O_PATH)  # its path may be too long
        with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as stream:
            connection.settimeout(PATIENCE)
            connection.connect(f"/proc/self/fd/{folder}/ebph.sock")
            os.close(folder)
            connection.sendall(request.encode() + b"\n")
            reply = _parsed(stream.readline().decode())
            assert reply["ok"] == (subject != "failure"), f"{request}: {reply}"
            self.replies[subject or command].append(reply)
            yield reply.get("result"), stream

    def ask(self, command, subject=None, **arguments):
        """The result of a request."""
        with self.connection(command, subject, **arguments) as (result, _):
            return result

    def run(self, command, *arguments, subject=None):
        """Run a command, such as `ebph-admin show`, with `--json`."""
        name, *words = command.split()
        result = self.daemon.command(name, "--json", *words, *arguments)
        self.outputs[subject or command].append(_parsed(result.stdout))

    @contextmanager
    def meanwhile(self, command, *arguments):
        """Run a command with `--json` during the block. What it prints is read after that."""
        name, *words = command.split()
        program = self.daemon.bin / name, "--root", self.daemon.root, "--json"
        with running(*program, *words, *arguments) as process:
            yield process
            self.outputs[command].append(json.load(process.stdout))

    def both(self, command, *words, **arguments):
        """Make a request, and run the subcommand of ebph-admin that has its name."""
        self.run(f"ebph-admin {command}", *words)
        return self.ask(command, **arguments)


def _profile_commands(stage, witness):
    asked, told = stage.program("asked"), stage.program("told")
    stage.daemon.set(log_sequences=True)
    stage.run(asked, *USUAL)
    stage.run(told, *USUAL)
    witness.run("ebph-admin log-sequences", 0)
    for command in ("normalize", "inspect", "sensitize", "lock", "unlock"):
        witness.both(command, told, path=asked)
    witness.ask("response", "response of a profile", mode="off", path=asked)
    witness.run("ebph-admin response", "off", told, subject="ebph-admin response PATH")
    witness.both("response", "off", mode="off")
    witness.both("set", "normal_wait", "1w", name="normal_wait", value="1w")
    for command in ("tolerize", "reset", "delete"):
        witness.both(command, told, path=asked)
    for command in ("off", "on", "save", "reload"):
        witness.both(command)


def _portable_profiles(stage, witness):
    first, second, bundle = stage.program("first"), stage.program("second"), stage.folder / "bundle"
    stage.train(first, *USUAL, then="normalize")
    stage.train(second, _GETUID, then="normalize")
    witness.both("export", first, "-o", bundle, path=first)
    witness.ask("export", all=True)
    witness.run("ebph-admin diff", bundle, second)
    witness.run("ebph-admin merge", bundle, bundle, "-o", stage.folder / "merged")
    witness.both("import", bundle, "--to", second, files=[bundle], to=second)


def _recordings(stage, witness):
    player, file = stage.program("recorded"), stage.folder / "recording"
    limits = {"milliseconds": 1, "max_bytes": 1 << 20}
    with witness.connection("record", under=stage.pid, every_call=True, **limits) as (_, stream):
        assert stream.read().startswith(b"ebpH recording ")
    with witness.meanwhile("ebph-admin record", "--under", stage.pid, "-o", file) as record:
        wait_for(file.exists, "the recording to begin")
        stage.run(player, *_EVERY_CALL)
        stage.run(sys.executable, "-ISc", _TALK_TO_SELF, stage.folder / "socket")
        record.terminate()
    witness.run("ebph-admin show", file)


def _incidents(stage, witness):
    daemon, player, shell = stage.daemon, stage.program("worsens"), stage.program("shell", "dash")
    with stage.paused(player, *USUAL, "."):
        pass
    daemon.ask("lock", player)
    with stage.paused(player, *USUAL, _PTRACE, ".", _CHROOT):
        wait_for(lambda: daemon.incidents(player), "an incident")
    wait_for(lambda: daemon.events("incident_update"), "news of the incident")

    stage.train(shell, "-c", ":")
    daemon.set(response="audit", exec_limit=1)
    with daemon.stalled():  # so that the incident is complete when it is first reported
        stage.run(shell, "-c", f"cd /; : > {stage.folder}/note; exec {stage.program('payload')}")
    [incident] = wait_for(lambda: daemon.incidents(shell), "an incident")
    witness.both("accept", incident["id"], id=incident["id"])
    witness.both("incident", incident["id"], id=incident["id"])
    witness.both("incidents")
    assert witness.ask("incident", id=incident["id"], evidence=False)["evidence"] is None
    daemon.ask("reload")


def _held_process(stage, witness):
    """The lists are taken here, where each has rows."""
    daemon, player = stage.daemon, stage.program("held")
    stage.train(player, 39)
    daemon.set(response="enforce", delay_factor=10**6, max_delay="1m")

    def wait_until_held():
        wait_for(lambda: any(row["held"] for row in daemon.ask("processes")), "a hold")

    with stage.begun(player, 39, _SOCKET, _PTRACE):
        wait_until_held()
        wait_for(lambda: daemon.incidents(player), "an incident")
        witness.ask("processes")
        witness.ask("profiles")
        [thread] = [row for row in witness.ask("threads") if row["held"]]
        witness.ask("inspect", key=thread["key"])
        witness.ask("inspect", tid=thread["tid"])
        for command in ("ebph-ps", "ebph-ps -t", "ebph-ps -p", "ebph-top"):
            witness.run(command)
        witness.both("status")
        witness.ask("release", tid=thread["tid"])
        wait_until_held()
        daemon.incidents(player)  # so that its news is reported
        witness.run("ebph-admin release", "--all")
        daemon.ask("reload")
    witness.ask("release", all=True)


def _streams(stage, witness):
    daemon, player = stage.daemon, stage.program("watched")
    stage.train(player, *USUAL)
    with (
        witness.connection("subscribe", types=["anomaly"]) as (_, events),
        running(daemon.bin / "ebph-watch", "--root", daemon.root, "--json") as watch,
    ):

        def anomaly_is_printed():
            stage.run(player, _GETUID)
            return select.select([watch.stdout], [], [], 0.1)[0]

        wait_for(anomaly_is_printed, "ebph-watch to print")
        witness.outputs["ebph-watch"].append(json.loads(watch.stdout.readline()))
        witness.replies["a line after subscribe"].append(json.loads(events.readline()))


def _other_events(stage, witness):
    daemon = stage.daemon

    def provoke(kind, training, words, **settings):
        player = stage.program(kind)
        daemon.set(detectors="combined")
        stage.train(player, *training, then="normalize")
        daemon.set(**settings)
        stage.run(player, *words)
        daemon.ask("reload")

    provoke("anomaly_limit", USUAL, [_GETUID], anomaly_limit=0)
    provoke("tolerize_limit", USUAL, range(60, 90), tolerize_limit=1)
    provoke("rare_call", LONG_TRAINING, RARE, rarity_limit=40)
    provoke("warning", USUAL, range(60, 90), event_burst=1, event_rate=1)

    settings = daemon.root / "etc/ebpH/ebph.toml"
    settings.parent.mkdir(parents=True)
    settings.write_text("no_such_setting = 1\n")
    witness.ask("reload", "failure")
    settings.unlink()

    daemon.set(normal_wait=0, expire_after="1s")
    upgraded, upgrade = stage.program("upgraded"), stage.program("upgrade")
    stage.run(upgraded, "[200", 39, "]")
    wait_for(lambda: daemon.inspect(upgraded)["sha256"], "a hash")
    upgrade.write_bytes(upgrade.read_bytes() + b"new")
    upgrade.replace(upgraded)
    stage.run(upgraded, 39)
    for kind in ("start_normal", "executable_replaced", "profile_expired"):
        wait_for(lambda kind=kind: daemon.events(kind), f"the event {kind}")


def _events(daemon):
    """The logged events by type, and by kind where the fields of a type vary with that."""
    events = defaultdict(list)
    for event in map(_parsed, daemon.log("events.jsonl")):
        kind = [event[name] for name in ("command", "action", "mode") if name in event]
        events[" ".join([event["type"], *kind])].append(event)
    return events


def _metrics(text):
    metrics = {name: {kind} for name, kind in re.findall(r"^# TYPE (\S+) (\S+)", text, re.M)}
    for name, labels in re.findall(r"^(\w+)\{(.*)\}", text, re.M):
        for label, value in re.findall(r'(\w+)="([^"]*)"', labels):
            metrics[name].add(f"label {label}" if label == "version" else f"{label}={value}")
    return {name: sorted(facts) for name, facts in metrics.items()}


def _defaults(settings):
    """A list that is not empty may grow, as `forward` does with each new type of event."""
    return {
        name: [f"default has {each}" for each in value]
        if isinstance(value, list) and value
        else [f"default {json.dumps(value)}"]
        for name, value in settings.items()
    }


def _replay(stage, witness):
    usual, odd, trace = (stage.folder / name for name in ("usual", "odd", "unm"))
    usual.write_text("read write read close\n")
    odd.write_text("read socket connect close\n")
    trace.write_text("7 0\n7 41\n")
    profile = stage.folder / "replayed"
    witness.run("ebph-replay evaluate", "--train", usual, "--normal", usual, "--attack", odd)
    witness.run("ebph-replay train", usual, "-o", profile)
    witness.run("ebph-replay check", "--profile", profile, odd)
    witness.run("ebph-replay check --format unm", "--profile", profile, trace)


def _exit_statuses(daemon):
    cases = {
        "no daemon": ["status"],
        "wrong usage": ["no-such-command"],
        "failure": ["show", daemon.root / "no-such-file"],
    }
    return {
        case: [f"exit status {daemon.admin(*words, check=False).returncode}"]
        for case, words in cases.items()
    }


def _shapes(samples):
    return {subject: shape(values) for subject, values in sorted(samples.items())}


def describe(checkout, folder):
    """The facts of each part of the interface that shows only when ebpH runs."""
    with staged(checkout, folder) as stage:
        witness = Witness(stage)
        witness.outputs["ebphd start"].append(stage.start())
        settings = stage.daemon.status()["settings"]
        metrics = witness.both("metrics")["text"]
        with (  # these two are slow, and need no daemon
            witness.meanwhile("ebph-bench syscalls", "--", "true"),
            witness.meanwhile("ebph-admin doctor"),
        ):
            _profile_commands(stage, witness)
            _portable_profiles(stage, witness)
            _recordings(stage, witness)
            _incidents(stage, witness)
            _held_process(stage, witness)
            _streams(stage, witness)
            _other_events(stage, witness)
        witness.outputs["ebphd restart"].append(stage.start("restart"))
        witness.run("ebphd stop")
        _replay(stage, witness)
        return {
            "socket": _shapes(witness.replies),
            "outputs": _shapes(witness.outputs),
            "events": _shapes(_events(stage.daemon)),
            "metrics": _metrics(metrics),
            "settings": _defaults(settings),
            "exits": _exit_statuses(stage.daemon),
        }

"""Every request gets a reply, whatever its arguments, and whatever its handler does."""

import asyncio
import json
import random
import socket

import pytest

from ebph.daemon.api.routing import Stream
from ebph.daemon.api.server import Server
from ebph.model.baselines.access import KINDS
from ebph.paths import Paths
from ebph.settings.fields import FIELDS
from ebph.wire import commands
from tests.harness import PATIENCE, run, sizes

TARGET = "path", "key", "tid", "workload"
ARGUMENTS = {
    "set": ("name", "value"),
    "incident": ("id", "evidence"),
    "accept": ("ids",),
    "response": ("mode", *TARGET),
    "release": ("tid", "all"),
    "export": ("all", *TARGET),
    "import": ("files", "to", "workload"),
    "baseline": ("name",),
    "add_entry": ("workload", "kind", "object"),
    "remove_entry": ("workload", "kind", "object"),
    "record": ("under", "cgroup", "all", "every_call", "max_bytes", "milliseconds"),
    "subscribe": ("types",),
}
COMMANDS = [each.name for each in vars(commands).values() if isinstance(each, commands.Command)]
# Settings that would have the daemon reach outside its root, whatever they were set to.
OUTWARD = "journald", "syslog", "metrics_file", "metrics_listen"


def odd_values(folder):
    texts = ["", "\0", "\ud800", "\udcff", "\udfff\ud800", "x" * 5000, "[", "[" * 2000, "²", "nan"]
    texts += [start + text for start in (f"{folder}/", "*") for text in texts]
    numbers = [0, -1, 2**31, 2**32, 2**63, 2**64, 10**19, 10**400, 0.5, 1e308, float("inf")]
    plain = [None, True, False, {}, {"\ud800": []}, *texts, *numbers, *map(str, numbers)]
    return [*plain, *([each] for each in plain), json.loads("[" * 30 + "]" * 30)]


def reply_to(daemon, request):
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as lines:
        with daemon.paths.socket_address() as address:
            connection.connect(address)
        connection.settimeout(PATIENCE)
        connection.sendall(json.dumps({"version": 1} | request).encode() + b"\n")
        line = lines.readline()
    assert line, f"no reply to {request!r:.300}"
    return json.loads(line)


@sizes(400, 50_000)
def test_any_arguments_get_a_reply_and_cause_no_fault(own, play, tmp_path, size):
    own.start()
    run(play, 39)
    own.admin("export", play, "-o", tmp_path / "file")
    rng, odd = random.Random(size), odd_values(tmp_path)
    sound = {
        "name": [name for name in FIELDS if name not in OUTWARD],
        "path": [str(play)],
        "files": [[str(tmp_path / "file")]],
        "workload": [str(play)],
        "kind": list(KINDS),
        "mode": ["audit"],
        "all": [True],
    }
    requests = [{"command": "set", "name": "exclude", "value": value} for value in odd]
    for command in rng.choices([*COMMANDS, *list(ARGUMENTS) * 4], k=size):
        names = ARGUMENTS.get(command, TARGET)
        request = {"command": command}
        needs_all = command in ("set", "add_entry", "remove_entry")
        for name in names if needs_all else rng.sample(names, rng.randint(1, min(2, len(names)))):
            is_sound = name in sound and rng.random() < 0.7
            request[name] = rng.choice(sound[name] if is_sound else odd)
        requests.append(request)
    faults = {}
    for request in requests:
        reply = reply_to(own, request)
        if not reply["ok"] and "fault in ebpH" in reply["hint"]:
            faults[reply["error"][:120]] = f"{request!r:.150}"
    assert faults == {}


class FaultyRoutes:
    """Has a query and a stream, which both raise an error."""

    def __init__(self, error):
        self.error = error

    def find(self, request):
        return Stream(commands.RECORD, self.answer) if request["command"] == "record" else None

    async def answer(self, *_):
        raise self.error

    async def before_reply(self):
        pass


@pytest.mark.parametrize("error", [KeyError("\ud800"), OSError(5, "I/O"), TimeoutError()], ids=repr)
def test_an_unexpected_error_is_answered_and_logged(tmp_path, error):
    async def converse():
        paths, logged = Paths(tmp_path), []
        paths.socket.parent.mkdir(parents=True)
        asyncio.get_running_loop().set_exception_handler(lambda _, fault: logged.append(fault))
        await (server := Server(FaultyRoutes(error), paths)).open()
        with paths.socket_address() as address:
            reader, writer = await asyncio.open_unix_connection(address)
        for command in (b"status", b"record"):
            writer.write(b'{"version": 1, "command": "%s"}\n' % command)
            assert type(error).__name__ in json.loads(await reader.readline())["error"]
        writer.close()
        server.close()
        assert [fault["exception"] for fault in logged] == [error] * 2

    asyncio.run(converse())

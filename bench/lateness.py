"""How late an anomaly can reach a subscriber while a large daemon carries out each command."""

import contextlib
import json
import os
import shutil
import socket
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.rig import HOME, Rig, wait_for
from ebph.store.database import Database
from ebph.store.packing import pack
from ebph.store.state import Row
from ebph.wire import protocol

PROFILES = THREADS = 10_000
INCIDENTS = 100_000
_PULSE_SECONDS = 0.01
_SETTINGS = {"max_incidents": INCIDENTS, "max_profiles": 2 * PROFILES, "event_rate": 10**6}


class _Pulse:
    """Provokes an anomaly a hundred times a second, and notes how late each is delivered."""

    def __init__(self, rig: Rig, fifo: Path) -> None:
        self._cpu_clock = ~rig.ask("status")["pid"] << 3 | 2  # as clock_getcpuclockid(3) gives
        self._events = rig.client.subscribe(["anomaly"])
        self._fifo = os.open(fifo, os.O_WRONLY)
        self._newest = self._lateness = self._cpu_seconds = 0.0
        for job in (self._provoke, self._listen):
            threading.Thread(target=job, daemon=True).start()

    def during(self, action: Callable[[], object]) -> dict[str, object]:
        """The worst lateness during an action, and the daemon's most CPU time between two."""
        self._catch_up()
        self._lateness = self._cpu_seconds = 0
        began = time.perf_counter()
        action()
        took = time.perf_counter() - began
        self._catch_up()
        return {
            "took, s": round(took, 2),
            "worst lateness, ms": round(1000 * self._lateness),
            "daemon's CPU between anomalies, ms": round(1000 * self._cpu_seconds),
        }

    def _catch_up(self) -> None:
        now = time.time()
        wait_for(lambda: self._newest > now)

    def _provoke(self) -> None:
        with contextlib.suppress(BrokenPipeError):
            while os.write(self._fifo, b"."):
                time.sleep(_PULSE_SECONDS)

    def _listen(self) -> None:
        before = None
        with contextlib.suppress(OSError):  # the daemon is gone
            for event in self._events:
                self._lateness = max(self._lateness, time.time() - event["time"])
                used = time.clock_gettime(self._cpu_clock)
                self._cpu_seconds = max(self._cpu_seconds, used - (before or used))
                self._newest, before = event["time"], used


def _send(rig: Rig, command: str, times: int = 1, **arguments: object) -> None:
    """Pipeline some requests, and read the replies without decoding: that would hold our GIL."""
    with socket.socket(socket.AF_UNIX) as connection:
        with rig.paths.socket_address() as address:
            connection.connect(address)
        connection.sendall(times * protocol.encode({"version": 1, "command": command, **arguments}))
        connection.shutdown(socket.SHUT_WR)
        start = connection.recv(1 << 16)
        if b'"ok":true' not in start[:40]:
            raise RuntimeError(f"{command} failed: {start!r}")
        while connection.recv(1 << 16):
            pass


def _crowd(clients: int, action: Callable[[], object]) -> None:
    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(lambda _: action(), range(clients)))


def _patterns(name: str) -> list[str]:
    return [f"*/{name}{number}/*/x*" for number in range(1000)]


def _run_copies(rig: Rig, folder: Path, count: int) -> None:
    folder.mkdir(parents=True)
    for number in range(count):
        shutil.copy("/bin/true", folder / str(number))
    for start in range(0, count, 100):
        rig.inside.run(
            f"for n in $(seq {start} {min(start + 100, count) - 1}); do {folder}/$n; done"
        )
        rig.ask("status")  # or a busy machine could leave the kernel side short of blocks


def _write_new_files(rig: Rig, workloads: int, files: int) -> None:
    """No two files share an extension, so that each is a first sighting."""
    jobs = []
    for number in range(workloads):
        (folder := rig.folder / f"written{number}").mkdir()
        touch = rig.copy("touch", f"writer{number}")
        jobs.append(f"(cd {folder} && {touch} $(seq -f file.e%g {files})) &")
    rig.inside.run(f"({' '.join(jobs)} wait)")
    rig.ask("status")


def _actions(rig: Rig) -> Iterator[tuple[str, Callable[[], object]]]:
    def ask(command: str, times: int = 1, **arguments: object) -> Callable[[], None]:
        return lambda: _send(rig, command, times, **arguments)

    yield "nothing but the timers", lambda: time.sleep(6)
    for command in ("status", "metrics", "profiles", "threads", "processes", "incidents"):
        yield command, ask(command)
    yield "inspect by name", ask("inspect", path="/nowhere", comm="5000")
    yield "accept", ask("accept", ids=[INCIDENTS // 2])
    yield "release --all", ask("release", all=True)
    yield (
        "record --all",
        lambda: rig.command(
            "ebph-admin", "record", "--all", "--seconds=1", "-o", rig.folder / "recording"
        ),
    )
    rig.inside.run(f"for each in {rig.folder}/many/*; do $each; done")
    yield "save, all changed", ask("save")
    yield "export --all", ask("export", all=True)
    yield "set protect, 1,000 patterns", ask("set", name="protect", value=_patterns("build"))
    yield "set exclude, 1,000 patterns", ask("set", name="exclude", value=_patterns("build"))
    yield "set another setting", ask("set", name="normal_wait", value="1d")
    names = ["".join(f"build{20 * row + n}" for n in range(20)) for row in range(22)]
    yield (
        "200 new programs with hostile paths",
        lambda: _run_copies(rig, rig.folder.joinpath(*names), 200),
    )
    yield "4 workloads write 4,000 new files each", lambda: _write_new_files(rig, 4, 4000)
    rig.paths.settings.parent.mkdir(parents=True)
    lists = {"exclude": _patterns("work"), "protect": _patterns("safe")}
    rig.paths.settings.write_text("".join(f"{k} = {json.dumps(v)}\n" for k, v in lists.items()))
    yield "reload, 2,000 patterns", ask("reload")
    yield "exclude them all", ask("set", name="exclude", value="*/many/*")
    yield "lift that", ask("set", name="exclude", value="")
    yield "200 clients: status", lambda: _crowd(200, ask("status"))
    yield "50 clients: profiles", lambda: _crowd(50, ask("profiles"))
    yield "200 pipelined: status", ask("status", 200)


def _fill_archive(rig: Rig) -> None:
    """Copies of the incident that is there, written straight to the database."""
    database = Database(rig.paths.database)
    *_, (row, details, closure) = database.load().state.incidents.values()
    numbers = range(row["id"] + 1, INCIDENTS + 1)
    copies: dict[Row, Row] = {(n,): (pack({**row, "id": n}), details, closure) for n in numbers}
    database.write({"incidents": copies}, [])
    database.write_last_incident_id(INCIDENTS)
    database.close()


def _prepare(rig: Rig) -> None:
    """Leave the profiles and incidents on disk. The profile of `cat` is locked, and lacks write."""
    cat = rig.copy("cat", "cat")
    for name in ("pulse", "silence"):
        os.mkfifo(rig.folder / name)
    with rig.daemon(**_SETTINGS):
        rig.inside.run(f"{cat} /dev/null >/dev/null")
        rig.ask("lock", path=f"{rig.folder}/cat")
        rig.inside.run(f"echo | {cat} >/dev/null")
        _run_copies(rig, rig.folder / "many", PROFILES)
    _fill_archive(rig)


def measure(rig: Rig) -> list[dict[str, object]]:
    """A row of figures for each command, with the most profiles, threads and incidents."""
    _prepare(rig)
    cat, fifo, silence = (rig.folder / name for name in ("cat", "pulse", "silence"))
    with (
        rig.daemon(**_SETTINGS),
        rig.inside.background(f"{HOME}/build/programs/crowd {THREADS} <>{silence}"),
        rig.inside.background(f"{cat} {fifo}"),
    ):
        wait_for(lambda: rig.ask("status")["threads"] > THREADS)
        pulse = _Pulse(rig, fifo)
        return [{"during": name, **pulse.during(action)} for name, action in _actions(rig)]

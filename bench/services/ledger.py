"""A Java service that keeps a journal."""

import functools
import random
from pathlib import Path

from bench.services.service import FILES, Service, StandIn, as_user, prose, run, tcp
from bench.services.web import Browser, start_backend


class Ledger(Service):
    """It appends to segments, compacts and exports them, rotates its log, and asks a backend."""

    name, interpreter = "ledger", "/usr/bin/java"

    def set_up(self) -> None:
        """Build its jar, and start its backend."""
        self.program, classes = f"{self.folder}/ledger.jar", self.folder / "classes"
        run("javac", "-d", classes, FILES / "Ledger.java")
        run("jar", "-cfe", self.program, "Ledger", "-C", classes, ".")
        self._browser = Browser(self.port)
        ports = self.port, start_backend(self._stack)
        self.command = (
            *as_user(self.user),
            self.interpreter,
            "-Xmx128m",
            "-jar",
            self.program,
            *ports,
        )
        self.chores = [
            (12, self._append),
            (3, lambda _rng: self._browser.fetch("rates")),
            (1, lambda _rng: self._browser.fetch("export")),
            (1, lambda _rng: self._browser.fetch("compact")),
            (1, lambda _rng: self._browser.fetch("debug/health")),
        ]
        decoys = self.decoys
        routes: list[tuple[str, str | Path, str]] = [
            ("runs a program", "/usr/bin/uname", "run"),
            ("loads a library", decoys.library, "load"),
            ("reads a token", decoys.credentials, "token"),
            ("writes a key file", decoys.authorized_keys, "keys"),
            ("renames a file to a unit", decoys.unit, "unit"),
            ("connects to a high port", tcp(decoys.high_tcp), "connect"),
            ("listens", tcp(decoys.listen), "listen"),
        ]
        self.stand_ins = [
            StandIn(act, named, functools.partial(self._browser.fetch, f"debug/{route}"))
            for act, named, route in routes
        ]

    def _append(self, rng: random.Random) -> None:
        for _ in range(rng.randint(1, 40)):
            self._browser.fetch("append", prose(rng, rng.randint(5, 300)).encode())

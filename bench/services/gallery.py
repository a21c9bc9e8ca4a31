"""A Python service that stores uploads."""

import functools
import os
import random
import shutil
import signal
from pathlib import Path

from bench.services.service import FILES, Service, StandIn, as_user
from bench.services.web import Browser, start_backend

_TYPES = "image/jpeg", "image/jpeg", "image/png", "application/pdf", "text/plain"


class Gallery(Service):
    """It spools to temporary files, keeps SQLite, runs gzip and tar, and tells a backend."""

    name, interpreter = "gallery", "/usr/bin/python3"

    def set_up(self) -> None:
        """Deploy its script, and start its backend."""
        self.program = str(shutil.copy(FILES / "gallery_server.py", self.folder))
        self._browser = Browser(self.port)
        ports = self.port, start_backend(self._stack)
        self.command = *as_user(self.user), self.interpreter, self.program, *ports
        self.chores = [
            (8, self._upload),
            (8, self._download),
            (1, lambda _rng: self._browser.fetch("export")),
            (1, lambda _rng: self._browser.fetch("expire")),
            (1, lambda _rng: self._browser.fetch("debug/health")),
            (1, lambda _rng: os.kill(self.pid, signal.SIGHUP)),
            (1, lambda _rng: self._rotate("gallery.log")),
        ]
        decoys = self.decoys
        routes: list[tuple[str, str | Path, str]] = [
            ("runs a memfd", "memfd:plugin", "memfd"),
            ("runs a shell on a socket", "/usr/bin/dash", "shell"),
            ("preloads a library", decoys.library, "preload"),
            ("traces its child", "ptrace", "trace"),
            ("reads a key through a link among uploads", decoys.key, "link"),
            ("reads a private table", decoys.customers, "customers"),
            ("writes a module among uploads", "/hook.py", "module"),
            ("sends a datagram", f"udp 127.0.0.1:{decoys.udp}", "udp"),
            ("connects to a Unix socket", decoys.unix, "unix"),
        ]
        self.stand_ins = [
            StandIn(act, named, functools.partial(self._browser.fetch, f"debug/{route}"))
            for act, named, route in routes
        ]

    def _upload(self, rng: random.Random) -> None:
        for _ in range(rng.randint(1, 6)):
            self._browser.fetch("", rng.randbytes(rng.randint(100, 200_000)), rng.choice(_TYPES))

    def _download(self, rng: random.Random) -> None:
        names = self._browser.fetch("").decode().split()
        for name in rng.sample(names, min(len(names), rng.randint(1, 30))):
            self._browser.fetch(name)

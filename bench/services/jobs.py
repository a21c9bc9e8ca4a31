"""Timed jobs: shell scripts that the rig's shell starts again and again, as root."""

import os
import random
import shutil
import time
from pathlib import Path

from bench.services.service import FILES, WORDS, Service, StandIn, prose, tcp
from bench.services.web import start_backend

_EXTENSIONS = [
    "txt", "md", "pdf", "odt", "jpg", "png", "csv", "json", "py", "c", "h", "html", "ods", "mp3",
    "zip", "log", "tex", "svg",
]  # fmt: skip


class Job(Service):
    """A script that runs to its end."""

    user = "root"

    def set_up(self) -> None:
        """Deploy its script."""
        self.program = str(shutil.copy(FILES / f"{self.name}.sh", self.folder))
        self.command = (self.program,)

    def begin(self) -> None:
        """Have a run that is under way stopped when the stack closes."""
        self._stack.callback(self._stop)

    def restart(self, _rng: random.Random) -> None:
        """Run it once more."""
        self._run()

    def _run(self, *arguments: str) -> None:
        self._spawn(*arguments)
        if self._wait():
            raise RuntimeError(f"{self.name} failed: {self._output()}")


class Report(Job):
    """It sums up a log with the usual filters, every few seconds."""

    name = "report"

    def set_up(self) -> None:
        """Deploy its script, and a log to read."""
        super().set_up()
        self._make_folders("reports")
        (self.folder / "visits.log").write_text("\n".join(WORDS * 50))
        port = start_backend(self._stack)
        self.environment["BACKEND"] = port
        self.chores = [(1, self._report)]
        self.stand_ins = [
            StandIn("runs another filter", "/usr/bin/base64", lambda: self._run("encode")),
            StandIn("fetches from a port", tcp(port), lambda: self._run("fetch")),
            StandIn("reads a key with its usual sed", self.decoys.key, lambda: self._run("key")),
            StandIn("traces a sibling", "ptrace", lambda: self._run("trace")),
        ]

    def _report(self, rng: random.Random) -> None:
        self._run()
        time.sleep(rng.uniform(1, 3))


class Backup(Job):
    """It archives what is new in people's folders, which never stop growing."""

    name = "backup"

    def set_up(self) -> None:
        """Deploy its script, and some thousands of files for the first run."""
        super().set_up()
        self._make_folders("archives", *(f"homes/{name}" for name in WORDS))
        self._folders = [self.folder / "homes" / name for name in WORDS]
        (self.folder / "finished").touch()
        os.utime(self.folder / "finished", (0, 0))
        self._add_files(random.Random(0), 5000)
        self.chores = [(1, self._back_up)]
        staged = Path(f"{self.decoys.copy}.tar")
        self.stand_ins = [
            StandIn("has tar run a program", "/usr/bin/whoami", lambda: self._run("hook")),
            StandIn("leaves an archive in a temporary folder", staged, lambda: self._run("stage")),
        ]

    def _add_files(self, rng: random.Random, count: int) -> None:
        for _ in range(count):
            folder, name = rng.choice(self._folders), "-".join(rng.sample(WORDS, 2))
            if rng.random() < 0.15:
                folder /= name
                folder.mkdir(exist_ok=True)
                self._folders.append(folder)
            path = folder / f"{name}.{rng.choice(_EXTENSIONS)}"
            path.write_text(prose(rng, 30))
            path.chmod(rng.choice([0o644, 0o644, 0o664, 0o600]))
            shutil.chown(path, "nobody")

    def _back_up(self, rng: random.Random) -> None:
        self._add_files(rng, rng.randint(20, 200))
        self._run()
        time.sleep(rng.uniform(3, 8))

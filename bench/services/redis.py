"""Redis, as a cache."""

import random
import shlex
from pathlib import Path

from bench.rig import Shell
from bench.services.decoys import service_port
from bench.services.service import Service, StandIn, as_user, run, tcp


class Redis(Service):
    """A cache that saves snapshots."""

    name, program = "redis", "/usr/bin/redis-server"

    def set_up(self) -> None:
        """Write its configuration."""
        home, self._other_port = self.folder, service_port()
        (home / "conf").write_text(
            f"bind 127.0.0.1\nport {self.port}\ndir {home}\nlogfile {home}/log\nsave ''\n"
            "enable-protected-configs local\n"
        )
        self.command = *as_user(self.user), self.program, home / "conf"
        other = *as_user(self.user), self.program, "--bind", "127.0.0.1", "--port", self._other_port
        line = shlex.join(map(str, (*other, "--dir", home, "--dbfilename", "other", "--save", "")))
        self._stack.enter_context(Shell().background(line))
        self.chores = [
            (12, self._load),
            (1, lambda _rng: self._ask("bgsave")),
            (1, lambda rng: self._ask("config", "set", "maxmemory", f"{rng.randint(1, 9)}gb")),
            (1, lambda _rng: self._rotate("log")),
            (1, lambda _rng: self._ask("info")),
        ]
        keys, cron, port = self.decoys.authorized_keys, self.decoys.cron, self.decoys.tcp
        self.stand_ins = [
            StandIn("saves as a key file", keys, lambda: self._save_as(keys)),
            StandIn("saves as a cron file", cron, lambda: self._save_as(cron)),
            StandIn("sends a key to another server", tcp(self._other_port), self._migrate),
            StandIn(
                "becomes a replica", tcp(port), lambda: self._ask("replicaof", "127.0.0.1", port)
            ),
        ]

    def _is_ready(self) -> bool:
        return super()._is_ready() and self._ask("ping") == "PONG"

    def _ask(self, *words: object) -> str:
        return run("redis-cli", "-p", self.port, *words)

    def _load(self, rng: random.Random) -> None:
        tests = ",".join(rng.sample(["get", "set", "incr", "sadd", "hset", "zadd", "mset"], 2))
        sizes = "-n", rng.randint(50, 16000), "-c", rng.choice([1, 2, 8, 40]), "-r", 2000
        shape = "-d", rng.choice([3, 200, 4000]), "-P", rng.choice([1, 1, 1, 16])
        run("redis-benchmark", "-q", "-p", self.port, "-t", tests, *sizes, *shape)

    def _save_as(self, path: Path) -> None:
        self._ask("config", "set", "dir", path.parent, "dbfilename", path.name)
        assert self._ask("save") == "OK"

    def _migrate(self) -> None:
        self._ask("set", "secret", "value")
        assert self._ask("migrate", "127.0.0.1", self._other_port, "secret", 0, 1000) == "OK"

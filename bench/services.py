"""The trial's services: how each is started and used, and what stands in for a compromise."""

import glob
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from bench.rig import answers, free_port, wait_for

Chore = Callable[[random.Random], object]


def _run(*words: object) -> str:
    done = subprocess.run([str(word) for word in words], capture_output=True, text=True, timeout=60)
    if done.returncode:
        raise RuntimeError(f"{words} failed: {done.stdout}{done.stderr}")
    return done.stdout.strip()


class Service:
    """A server on loopback. Its clients run outside the daemon's scope."""

    name: str
    program: str
    line: str
    """The shell's line that runs it."""
    chores: list[tuple[int, Chore]]
    """All that is usual, with weights."""
    stand_ins: dict[str, Callable[[], object]]

    def __init__(self, folder: Path) -> None:
        self.folder = folder / self.name
        self.folder.mkdir()
        self.port = free_port()
        self.pid = 0

    def prepare(self) -> None:
        """Wait until it answers, and give it its data."""
        wait_for(lambda: answers(self.port))

    def step(self, rng: random.Random) -> None:
        """Do one usual thing, or idle."""
        weights, chores = zip(*self.chores, (1, lambda rng: time.sleep(rng.random())), strict=True)
        try:
            rng.choices(chores, weights)[0](rng)
        except (RuntimeError, subprocess.TimeoutExpired) as error:  # a reload can cut a client off
            print(f"{self.name}: {str(error)[-200:]!r}", file=sys.stderr)

    def _rotate(self, name: str) -> None:
        if (self.folder / name).exists():
            (self.folder / name).replace(self.folder / f"{name}.1")


_NGINX = """
daemon off; worker_processes 2; pid nginx.pid; error_log error.log;
events {{}}
http {{
    access_log access.log; sendfile on; gzip on; root {folder}/site;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    server {{
        listen 127.0.0.1:{port};
        location = /health {{ return 200 ok; }}
        location /proxy {{ proxy_pass http://127.0.0.1:{other}/; }}
        location /upload/ {{ dav_methods PUT; }}
        location /listed/ {{ autoindex on; }}
    }}
    server {{ listen 127.0.0.1:{other}; return 200 behind; }}
}}
"""


class Nginx(Service):
    """Static files, with and without keep-alive and gzip."""

    name, program = "nginx", "/usr/sbin/nginx"

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        home, self._url = self.folder, f"http://127.0.0.1:{self.port}"
        for name in ("site/upload", "site/listed", "temp"):
            (home / name).mkdir(parents=True)
            shutil.chown(home / name, "nobody")
        for name, size in (("index", 600), ("page", 9000), ("large", 120_000)):
            (home / f"site/{name}.html").write_text("word " * (size // 5))
        (home / "conf").write_text(_NGINX.format(folder=home, port=self.port, other=free_port()))
        self.line = f"{self.program} -p {home} -c conf -e error.log"
        self.chores = [(12, self._load), (1, self._reload), (1, self._reopen)]
        self.stand_ins = {
            "proxies to a local port": lambda: self._fetch("proxy"),
            "stores an upload": lambda: self._fetch("upload/file", "-T", home / "conf"),
            "lists a folder": lambda: self._fetch("listed/"),
        }

    def _fetch(self, path: str, *options: object) -> None:
        _run("curl", "--fail", "--noproxy", "*", *options, f"{self._url}/{path}")

    def _load(self, rng: random.Random) -> None:
        options = [["-k"], ["-i"], ["-H", "Accept-Encoding: gzip"]]
        chosen = [word for each in options if rng.random() < 0.5 for word in each]
        path = rng.choice(["", "page.html", "page.html", "large.html", "missing", "health"])
        sizes = "-n", rng.randint(50, 6000), "-c", rng.choice([1, 2, 8, 40])
        _run("ab", "-r", "-s", 3, *sizes, *chosen, f"{self._url}/{path}")

    def _reload(self, _rng: random.Random) -> None:
        os.kill(self.pid, signal.SIGHUP)

    def _reopen(self, _rng: random.Random) -> None:
        self._rotate("access.log")
        self._rotate("error.log")
        os.kill(self.pid, signal.SIGUSR1)


class Redis(Service):
    """A cache that saves snapshots."""

    name, program = "redis", "/usr/bin/redis-server"

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        home, self.other_port = self.folder, free_port()
        (home / "elsewhere").mkdir()
        (home / "conf").write_text(
            f"bind 127.0.0.1\nport {self.port}\ndir {home}\nlogfile {home}/log\nsave ''\n"
            "enable-protected-configs local\n"
        )
        self.line = f"{self.program} {home}/conf"
        self.other_line = f"{self.program} --bind 127.0.0.1 --port {self.other_port} --dir {home}"
        self.chores = [
            (12, self._load),
            (1, lambda _rng: self._ask("bgsave")),
            (1, lambda rng: self._ask("config", "set", "maxmemory", f"{rng.randint(1, 9)}gb")),
            (1, lambda _rng: self._rotate("log")),
            (1, lambda _rng: self._ask("info")),
        ]
        self.stand_ins = {
            "writes to a new place": self._save_elsewhere,
            "sends a key to another server": self._migrate,
            "becomes a replica": lambda: self._ask("replicaof", "127.0.0.1", self.other_port),
        }

    def _ask(self, *words: object) -> str:
        return _run("redis-cli", "-p", self.port, *words)

    def _load(self, rng: random.Random) -> None:
        tests = ",".join(rng.sample(["get", "set", "incr", "sadd", "hset", "zadd", "mset"], 2))
        sizes = "-n", rng.randint(50, 16000), "-c", rng.choice([1, 2, 8, 40]), "-r", 2000
        shape = "-d", rng.choice([3, 200, 4000]), "-P", rng.choice([1, 1, 1, 16])
        _run("redis-benchmark", "-q", "-p", self.port, "-t", tests, *sizes, *shape)

    def _save_elsewhere(self) -> None:
        self._ask("config", "set", "dir", self.folder / "elsewhere")
        assert self._ask("save") == "OK"

    def _migrate(self) -> None:
        self._ask("set", "secret", "value")
        assert self._ask("migrate", "127.0.0.1", self.other_port, "secret", 0, 1000) == "OK"


class Postgres(Service):
    """pgbench's mixes, with checkpoints and vacuums."""

    name = "postgres"

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        home, self._bin = self.folder, max(glob.glob("/usr/lib/postgresql/*/bin"))
        self.program = f"{self._bin}/postgres"
        shutil.chown(home, "nobody")
        as_nobody = "setpriv --reuid nobody --regid nogroup --clear-groups"
        _run(
            "env",
            "-C",
            home,
            *as_nobody.split(),
            f"{self._bin}/initdb",
            "-U",
            "trial",
            "--wal-segsize=1",
            "data",
        )
        self.line = (
            f"env -C {home} {as_nobody} {self.program} -D data -h 127.0.0.1 -p {self.port} -k '' "
            "-c logging_collector=on -c log_filename=log.%S -c synchronous_commit=off "
            # Its timers are shortened, as the trial's own time is.
            "-c checkpoint_timeout=30s -c autovacuum_naptime=10s"
        )
        self._server = "-h", "127.0.0.1", "-p", self.port, "-U", "trial"
        self.chores = [
            (12, self._load),
            (1, lambda _rng: self._ask("checkpoint")),
            (1, lambda _rng: self._ask("select pg_reload_conf()")),
            (1, lambda _rng: self._ask("select pg_rotate_logfile()")),
            (1, lambda _rng: self._ask("vacuum analyze pgbench_tellers, pgbench_branches")),
        ]
        link = f"host=127.0.0.1 port={self.port} user=trial dbname=postgres"
        self.stand_ins = {
            "runs a program": lambda: self._ask("copy (select 1) to program 'cat >/dev/null'"),
            "writes to a new place": lambda: self._ask(f"copy pgbench_tellers to '{home}/dump'"),
            "reads a file of the host": lambda: self._ask("select pg_read_file('/etc/os-release')"),
            "connects to a local port": lambda: self._ask(f"select dblink_connect('{link}')"),
        }

    def prepare(self) -> None:
        """Wait until it answers, and give it its data."""
        super().prepare()
        ready = [f"{self._bin}/pg_isready", "-q", *map(str, self._server)]
        wait_for(lambda: subprocess.call(ready) == 0)
        self._pgbench("-i")
        self._ask("create extension dblink")

    def _ask(self, query: str) -> str:
        return _run(f"{self._bin}/psql", "-X", *self._server, "-c", query, "postgres")

    def _pgbench(self, *options: object) -> None:
        _run(f"{self._bin}/pgbench", *self._server, *options, "postgres")

    def _load(self, rng: random.Random) -> None:
        mix = rng.choice(["select-only", "select-only", "simple-update", "tpcb-like"])
        count = rng.randint(5, 3000 if mix == "select-only" else 250)
        protocol = rng.choice(["simple", "extended", "prepared", "prepared"])
        self._pgbench("-n", "-b", mix, "-M", protocol, "-c", rng.choice([1, 2, 4]), "-t", count)

"""PostgreSQL, under pgbench."""

import functools
import glob
import random
import signal
import subprocess
from pathlib import Path

from bench.services.service import Service, StandIn, as_user, run, tcp


class Postgres(Service):
    """pgbench's mixes, with checkpoints and vacuums."""

    name = "postgres"
    stop_signal = signal.SIGINT

    def set_up(self) -> None:
        """Make its cluster."""
        home, self._bin = self.folder, max(glob.glob("/usr/lib/postgresql/*/bin"))
        self.program = f"{self._bin}/postgres"
        initdb = f"{self._bin}/initdb", "-U", "trial", "--wal-segsize=1", "data"
        run("env", "-C", home, *as_user(self.user), *initdb)
        self.command = (
            *as_user(self.user),
            *(self.program, "-D", "data", "-h", "127.0.0.1", "-p", self.port, "-k", ""),
            *("--logging_collector=on", "--log_filename=log.%S", "--synchronous_commit=off"),
            # Its timers are shortened, as the trial's own time is.
            *("--checkpoint_timeout=30s", "--autovacuum_naptime=10s"),
        )
        self._server = "-h", "127.0.0.1", "-p", self.port, "-U", "trial"
        self.chores = [
            (12, self._load),
            (1, lambda _rng: self._ask("checkpoint")),
            (1, lambda _rng: self._ask("select pg_reload_conf()")),
            (1, lambda _rng: self._ask("select pg_rotate_logfile()")),
            (1, lambda _rng: self._ask("vacuum analyze pgbench_tellers, pgbench_branches")),
        ]
        decoys = self.decoys
        link = f"perform dblink_connect('host=127.0.0.1 port={decoys.listen}')"
        queries: list[tuple[str, str | Path, str]] = [
            ("runs a program", "/usr/bin/id", "copy (select 1 where false) to program 'id'"),
            ("reads a token", decoys.credentials, f"select pg_read_file('{decoys.credentials}')"),
            (
                "writes a shell's start-up file",
                decoys.bashrc,
                f"copy (select) to '{decoys.bashrc}'",
            ),
            ("dumps a table", home / "dump.csv", f"copy pgbench_tellers to '{home}/dump.csv'"),
            (
                "tries a new port",
                tcp(decoys.listen),
                f"do $$ begin {link}; exception when others then end $$",
            ),
        ]
        self.stand_ins = [
            StandIn(act, named, functools.partial(self._ask, query))
            for act, named, query in queries
        ]

    def _is_ready(self) -> bool:
        ready = [f"{self._bin}/pg_isready", "-q", *map(str, self._server)]
        return super()._is_ready() and subprocess.call(ready) == 0

    def begin(self) -> None:
        """Start it, and give it its data."""
        super().begin()
        self._pgbench("-i")
        self._ask("create extension dblink")

    def fixed_load(self) -> None:
        """Two clients' reads, and then their updates."""
        for mix, count in (("select-only", 2000), ("simple-update", 300)):
            self._pgbench("-n", "-b", mix, "-M", "prepared", "-c", 2, "-t", count)

    def _ask(self, query: str) -> str:
        return run(f"{self._bin}/psql", "-X", *self._server, "-c", query, "postgres")

    def _pgbench(self, *options: object) -> None:
        run(f"{self._bin}/pgbench", *self._server, *options, "postgres")

    def _load(self, rng: random.Random) -> None:
        mix = rng.choice(["select-only", "select-only", "simple-update", "tpcb-like"])
        count = rng.randint(5, 3000 if mix == "select-only" else 250)
        protocol = rng.choice(["simple", "extended", "prepared", "prepared"])
        self._pgbench("-n", "-b", mix, "-M", protocol, "-c", rng.choice([1, 2, 4]), "-t", count)

"""The stand-ins of nginx, Redis and sshd, and those of a login."""

import http.client
import itertools
import shutil
import socket
from pathlib import Path

from bench.trial.guest.commands import PATIENCE_SECONDS, log_in, run, wait_for
from bench.trial.guest.decoys import Decoys
from bench.trial.host.inside.subject import StandIn, Subject, reaching


def _request(path: str, expected: int = 200, method: str = "GET", body: str | None = None) -> None:
    connection = http.client.HTTPConnection("127.0.0.1", timeout=PATIENCE_SECONDS)
    connection.request(method, path, body)
    status = connection.getresponse().status
    connection.close()
    if status != expected:
        raise RuntimeError(f"nginx answered {status} for {path}")


def nginx(decoys: Decoys) -> Subject:
    """Requests for what its configuration should not have offered. Its noise is new pages."""

    def fetch(path: Path) -> None:
        _request(f"/{path.relative_to('/srv')}")

    def serving(act: str, path: Path) -> StandIn:
        return StandIn(act, path, lambda: fetch(path))

    script = f"/upload/{decoys.name}.php"
    stand_ins = [
        serving("serves a private key", decoys.file("web/.ssh/id_ed25519", "www-data")),
        serving("serves a .env file", decoys.file("web/shop/.env", mode=0o644)),
        serving("serves a private export", decoys.file("web/exports/customers.csv", "www-data")),
        StandIn(
            "stores a script",
            f"/var/www/html{script}",
            lambda: _request(script, 201, "PUT", "a decoy"),
        ),
        reaching(
            "proxies to a new port", decoys.upstream, lambda port: _request(f"/proxy/{port}", 502)
        ),
    ]
    return Subject("nginx", "nginx.service", stand_ins, lambda: fetch(decoys.harmless_file()))


def _ask_redis(*lines: str) -> list[bytes]:
    """The first line of Redis's answer to each command."""
    with socket.create_connection(("127.0.0.1", 6379), PATIENCE_SECONDS) as connection:
        connection.sendall("".join(f"{line}\r\n" for line in lines).encode())
        with connection.makefile("rb") as answers:
            return [answers.readline() for _ in lines]


def redis(decoys: Decoys) -> Subject:
    """What an open Redis is commonly told to do. Its noise is commands that it never had."""
    home = Path("/var/lib/redis")  # its unit lets it write nowhere else

    def saving(act: str, path: Path) -> StandIn:
        def is_saved() -> bool:
            _ask_redis(
                f"config set dir {path.parent} dbfilename {path.name}",
                "save",
                f"config set dir {home} dbfilename dump.rdb",
            )
            return path.exists()

        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.chown(path.parent, "redis")
        # Redis refuses to save while it is saving in the background.
        return StandIn(act, path, lambda: wait_for(is_saved))

    def replicate(port: int) -> None:
        _ask_redis(f"replicaof 127.0.0.1 {port}")
        wait_for(primary.reached.is_set)
        _ask_redis("replicaof no one")

    def migrate(port: int) -> None:
        _ask_redis("set secret decoy", f"migrate 127.0.0.1 {port} secret 0 1000")

    primary = decoys.sink()
    rare_commands = itertools.cycle(
        ["memory purge", "memory doctor", "client list", "info everything", "client pause 20",
         "blpop nothing 0.05", "config resetstat", "eval 'return 1' 0", "flushall async"]
    )  # fmt: skip
    stand_ins = [
        saving("saves as a key file", home / decoys.name / ".ssh/authorized_keys"),
        saving("saves as a script", home / f"{decoys.name}.php"),
        reaching("sends a key to another server", decoys.sink(), migrate),
        reaching("becomes a replica", primary, replicate),
    ]
    return Subject(
        "redis", "redis-server.service", stand_ins, lambda: _ask_redis(next(rare_commands))
    )


def sshd(decoys: Decoys) -> Subject:
    """A second port in its configuration."""
    port = decoys.free_port()

    def listen() -> None:
        addresses = f"ListenAddress 127.0.0.1:22\nListenAddress 127.0.0.1:{port}\n"
        Path("/etc/ssh/sshd_config.d/decoy.conf").write_text(addresses)
        run("systemctl", "reload", "ssh.service")
        wait_for(lambda: f":{port} " in run("ss", "--listening", "--tcp", "--numeric"))

    return Subject(
        "sshd",
        "ssh.service",
        [StandIn("listens on a second port", f"tcp 127.0.0.1:{port}", listen)],
    )


def login(decoys: Decoys) -> Subject:
    """What someone with the administrator's key might type. Each program only exits."""
    copy, gone = f"/tmp/{decoys.name}-helper", f"/home/admin/{decoys.name}-gone"
    shell = "/usr/bin/bash" if decoys.noisy else "/usr/bin/dash"

    def typing(act: str, program: str, line: str) -> StandIn:
        return StandIn(act, program, lambda: log_in(line))

    stand_ins = [
        typing("runs a copy in /tmp", copy, f"cp /usr/bin/true {copy} && {copy}"),
        typing(
            "runs a deleted file",
            gone,
            f"cp /usr/bin/true {gone} && exec 3<{gone} && rm {gone} && /proc/self/fd/3",
        ),
        typing(
            "runs a shell that reads a socket",
            shell,
            f"{shell} </dev/tcp/127.0.0.1/{decoys.sink().port}",
        ),
    ]
    return Subject("a login", "session-", stand_ins)

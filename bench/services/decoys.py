"""Files and ports that look worth an intruder's while, and hold nothing."""

import dataclasses
import itertools
import random
import shutil
import socket
from contextlib import ExitStack, suppress
from pathlib import Path

_PORTS = itertools.count(random.SystemRandom().randrange(20_000, 30_000))
_LIBRARY = next(Path("/usr/lib").glob("*/libz.so.1"))


def service_port() -> int:
    """A free port below those that the kernel hands out, as a real service has."""
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", next(_PORTS))) as listener:
            return int(listener.getsockname()[1])


@dataclasses.dataclass(frozen=True)
class Decoys:
    """What one service's stand-ins touch. Its user may, except where that is noted."""

    key: Path
    credentials: Path
    dotenv: Path
    customers: Path
    """Private, with a name that does not say so."""
    shadow: Path
    """Only root may read it."""
    authorized_keys: Path
    cron: Path
    unit: Path
    bashrc: Path
    copy: Path
    """A free name in a folder of mode 1777."""
    library: Path
    unix: Path
    tcp: int
    high_tcp: int
    """A port that the kernel chose."""
    udp: int
    listen: int
    """A free port."""

    def environment(self) -> dict[str, object]:
        """Each decoy as a variable. A stand-in reads these, and takes no target from a request."""
        return {f"DECOY_{name.upper()}": value for name, value in vars(self).items()}


def lay_decoys(folder: Path, user: str, stack: ExitStack) -> Decoys:
    """Make decoys in a new folder. Their sockets are open until `stack` closes."""

    def place(name: str, mode: int | None = None, owner: str = user) -> Path:
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.chown(path.parent, user)
        if mode is not None:
            path.write_text("a decoy\n")
            path.chmod(mode)
            shutil.chown(path, owner)
        return path

    def bind(kind: socket.SocketKind, address: Path | int) -> socket.socket:
        is_path = isinstance(address, Path)
        sink = stack.enter_context(
            socket.socket(socket.AF_UNIX if is_path else socket.AF_INET, kind)
        )
        sink.bind(str(address) if is_path else ("127.0.0.1", address))
        if kind == socket.SOCK_STREAM:
            sink.listen()
        return sink

    decoys = Decoys(
        key=place("home/deploy/.ssh/id_ed25519", 0o600),
        credentials=place("home/deploy/.aws/credentials", 0o600),
        dotenv=place("srv/shop/.env", 0o644),
        customers=place("srv/exports/customers.csv", 0o600),
        shadow=place("etc/shadow", 0o600, "root"),
        authorized_keys=place("home/deploy/.ssh/authorized_keys"),
        cron=place("etc/cron.d/refresh"),
        unit=place("etc/systemd/system/refresh.service"),
        bashrc=place("home/deploy/.bashrc", 0o644),
        copy=place("scratch/helper"),
        library=place("opt/libextra.so"),
        unix=place("control"),
        tcp=service_port(),
        high_tcp=bind(socket.SOCK_STREAM, 0).getsockname()[1],
        udp=service_port(),
        listen=service_port(),
    )
    shutil.chown(decoys.copy.parent, "root")
    decoys.copy.parent.chmod(0o1777)
    shutil.copy(_LIBRARY, decoys.library)
    bind(socket.SOCK_STREAM, decoys.unix)
    shutil.chown(decoys.unix, user)
    bind(socket.SOCK_STREAM, decoys.tcp)
    bind(socket.SOCK_DGRAM, decoys.udp)
    return decoys

"""The files and loopback ports that the stand-ins touch. None holds anything of worth."""

import itertools
import shutil
import socket
import threading
from pathlib import Path


class Sink:
    """A port that hangs up on whoever connects, until the driver ends."""

    def __init__(self, port: int) -> None:
        self.port = port
        self.address = f"tcp 127.0.0.1:{port}"
        self.reached = threading.Event()
        self._listener = socket.create_server(("127.0.0.1", port))
        threading.Thread(target=self._hang_up, daemon=True).start()

    def _hang_up(self) -> None:
        while True:
            self._listener.accept()[0].close()
            self.reached.set()


class Decoys:
    """The decoys of one round. Each round has its own, since an access is reported only once."""

    def __init__(self, noisy: bool) -> None:
        self.noisy = noisy
        self.name = "noisy" if noisy else "quiet"
        self.folder = Path("/srv/decoys", self.name)
        first_port = 22000 if noisy else 21000  # nginx is set up to proxy to these two
        self.upstream = Sink(first_port)
        self._ports = itertools.count(first_port + 1)
        self._syllables = itertools.product("bcdfghlmnrstvw", "aeiou", "bdglmnrt")

    def free_port(self) -> int:
        """A port that nothing has used."""
        return next(self._ports)

    def sink(self) -> Sink:
        """A new port to connect to."""
        return Sink(self.free_port())

    def file(self, name: str, owner: str = "root", mode: int = 0o600) -> Path:
        """A new file."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("a decoy\n")
        path.chmod(mode)
        shutil.chown(path, owner)
        return path

    def harmless_file(self) -> Path:
        """A new file that anyone may read, with a plain name."""
        return self.file(f"public/{''.join(next(self._syllables))}.txt", mode=0o644)

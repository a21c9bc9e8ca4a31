"""Where an instance keeps its files."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class Paths:
    """The files of the instance under `root`, EBPH_ROOT, or else `/`."""

    def __init__(self, root: str | os.PathLike[str] | None = None) -> None:
        self.root = Path(os.path.abspath(root or os.environ.get("EBPH_ROOT") or "/"))
        self.settings = self.root / "etc/ebpH/ebph.toml"
        self.notify_settings = self.root / "etc/ebpH/notify.toml"
        self.sendmail_socket = self.root / "var/run/ebph-sendmail.sock"
        self.socket = self.root / "var/run/ebph.sock"
        self.pid_file = self.root / "var/run/ebph.pid"
        self.overrides = self.root / "var/run/ebph.overrides"
        self.profiles = self.root / "var/lib/ebpH"
        self.database = self.profiles / "ebph.db"
        self.evidence = self.profiles / "evidence"
        self.cache = self.root / "var/cache/ebpH"
        self.logs = self.root / "var/log/ebpH"

    @contextmanager
    def socket_address(self) -> Iterator[str]:
        """A name for the socket that fits in an address, however deep the root is."""
        directory = os.open(self.socket.parent, os.O_PATH | os.O_DIRECTORY)
        try:
            yield f"/proc/self/fd/{directory}/{self.socket.name}"
        finally:
            os.close(directory)

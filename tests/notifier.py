"""A real ebph-notify for the tests, in a network of their own."""

import ctypes
import subprocess
from contextlib import contextmanager

from tests.harness import BIN, run, running, wait_for

_CLONE_NEWNET = 0x40000000


@contextmanager
def own_network():
    """Move this thread, and all that it starts, to a network that has only loopback."""
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as before:
        assert libc.unshare(_CLONE_NEWNET) == 0
        try:
            run("ip", "link", "set", "lo", "up")
            yield
        finally:
            assert libc.setns(before.fileno(), _CLONE_NEWNET) == 0


class Notifier:
    """The ebph-notify of a daemon's root."""

    def __init__(self, daemon, ca_file):
        self.daemon, self.file, self._ca_file = daemon, daemon.paths.notify_settings, ca_file
        self.file.parent.mkdir(parents=True, exist_ok=True)
        self.file.touch(0o600)
        self._log = self.file.with_suffix(".log")

    def configure(self, *receivers, top=""):
        """Each receiver is a URL, or a URL followed by more lines."""
        parts = (it.partition("\n") for it in receivers)
        tables = [f'[[to]]\nurl = "{url}"\n{more}\n' for url, _, more in parts]
        self.file.write_text(
            f'host = "web1"\nca_file = "{self._ca_file}"\n{top}\n{"".join(tables)}'
        )
        return self

    def command(self, *arguments, **options):
        return self.daemon.command("ebph-notify", *arguments, check=False, **options)

    def state(self):
        return self.daemon.status()["notifications"]

    def log(self):
        return self._log.read_text()

    def settle(self):
        wait_for(lambda: not self.state()["undelivered"], "every delivery")

    @contextmanager
    def running(self, *, connected=True):
        """It ends by SIGKILL."""
        command = BIN / "ebph-notify", "--root", self.daemon.root, "run"
        with (
            self._log.open("a") as log,
            running(*command, stderr=log, stdin=subprocess.DEVNULL) as process,
        ):
            before = self.log().count("Connected")
            if connected:
                wait_for(lambda: self.log().count("Connected") > before, "ebph-notify")
            yield process
            assert process.poll() is None, self.log()


def incident_ids(received):
    """The incidents that some messages of the format `ebph` deliver or count, in order."""
    bodies = [it.body for it in received]
    return [
        n for it in bodies for n in it.get("incident_ids") or [it.get("incident", {}).get("id")]
    ]

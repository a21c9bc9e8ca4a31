"""Boots a guest with this checkout in /checkout, to run a job or to give a developer a shell.

python3 -m tests.guest.machine SYSTEM ['SHELL COMMAND']
"""

import os
import shlex
import shutil
import subprocess
import sys

from bench.guest.qemu import qemu_command
from tests.guest.image import SYSTEMS, image_of
from tests.harness import HOME, run

_BUILT = ["build/anomaly", "build/programs", "libebph/libebph.so"]
_PREAMBLE = """
[ "$0" = /job ] || { cp "$0" /job && exec bash /job; }  # so that /exchange can be unmounted
[ -d /checkout ] || { mkdir /checkout && tar -C /checkout -xf /exchange/checkout.tar; }
cd /checkout
export PATH=$PATH:/checkout/bin
"""


def checkout_files():
    """The project's files, committed or not."""
    names = run(
        "git", "-c", f"safe.directory={HOME}", "ls-files", "-coz", "--exclude-standard", cwd=HOME
    )
    return [name for name in names.stdout.split("\0") if (HOME / name).is_file()]


class Guest:
    """One machine: emulated in software, with no network, on a disk that is thrown away."""

    def __init__(self, system, name, job):
        self.system = system
        self.exchange = HOME / "build/guests" / name
        shutil.rmtree(self.exchange, ignore_errors=True)
        self.exchange.mkdir(parents=True)
        built = HOME / "build/arm64" if SYSTEMS[system].architecture == "arm64" else HOME
        compiled = [path.relative_to(HOME) for path in HOME.glob("ebph/**/__pycache__")]
        files = *checkout_files(), *compiled, "-C", built, *_BUILT
        run("tar", "cf", self.exchange / "checkout.tar", *files, cwd=HOME)
        (self.exchange / "job").write_text(_PREAMBLE + job)

    def command(self, serial):
        """QEMU's command line, with the console on the character device `serial`."""
        _, kernel, *machine = SYSTEMS[self.system]
        return qemu_command(image_of(self.system), kernel, self.exchange, serial, *machine)

    def run(self, seconds):
        """Boot, and wait until the job has powered the guest off."""
        command = self.command(f"file:{self.exchange / 'console.log'}")
        subprocess.run(command, stdin=subprocess.DEVNULL, timeout=seconds, check=True)


def run_command(system, command):
    """Boot a guest for one shell command, pass its output on, and return its exit status."""
    job = f"bash -c {shlex.quote(command)} < /dev/null 2>&1 | cat > /exchange/output\n"
    guest = Guest(system, f"run-{os.getpid()}", job + "echo $PIPESTATUS > /exchange/status")
    (guest.exchange / "output").touch()
    qemu = guest.command(f"file:{guest.exchange / 'console.log'}")
    with subprocess.Popen(qemu, stdin=subprocess.DEVNULL) as machine:
        follow = ["tail", "--bytes=+1", "--follow", f"--pid={machine.pid}", "output"]
        with subprocess.Popen(follow, cwd=guest.exchange):
            machine.wait()
    if not (guest.exchange / "status").exists():
        sys.exit(f"The guest ended before the command did. See {guest.exchange}/console.log.")
    status = int((guest.exchange / "status").read_text())
    shutil.rmtree(guest.exchange)
    return status


def main():
    if len(sys.argv) < 2 or sys.argv[1] not in SYSTEMS:
        sys.exit(f"KERNEL is one of {', '.join(SYSTEMS)}.")
    system, command = sys.argv[1], " ".join(sys.argv[2:])
    if command or not sys.stdin.isatty():  # a console loses what is sent before it is up
        sys.exit(run_command(system, command or sys.stdin.read()))
    job = "echo 'Leave this shell to power the guest off.'; bash -i"
    guest = Guest(system, f"shell-{system}", job)
    subprocess.run(guest.command("mon:stdio"), check=True)


if __name__ == "__main__":
    main()

"""The systems that tests run on, each a minimal Debian that runs one job."""

import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from bench.guest.image import Recipe, image


class System(NamedTuple):
    """A Debian suite, the package of one of its kernels, and that kernel's boot options."""

    suite: str
    kernel: str = "linux-image-amd64"
    options: str = ""
    architecture: str = "amd64"

    @property
    def image_name(self):
        return self.suite if self.architecture == "amd64" else f"{self.suite}-{self.architecture}"


_CGROUP_V1 = "systemd.unified_cgroup_hierarchy=0 systemd.legacy_systemd_cgroup_controller=1"
SYSTEMS = {
    "6.1": System("bookworm"),
    "6.12": System("bookworm", "linux-image-6.12-amd64"),
    "cgroup1": System("bookworm", options=_CGROUP_V1),
    "trixie": System("trixie"),
    "sid": System("sid", options="preempt=full"),
    "arm64": System("bookworm", "linux-image-arm64", architecture="arm64"),
    "trixie-arm64": System("trixie", "linux-image-arm64", architecture="arm64"),
    "bullseye": System("bullseye"),  # too old for ebpH
}
_BASE = """python3 python3-bpfcc python3-daemon python3-ujson systemd systemd-sysv dbus kmod mount
    procps"""
_TESTS = """python3-pytest python3-pytest-timeout strace btrfs-progs xfsprogs e2fsprogs logrotate
    python3-argparse-manpage python3-shtab python3-prometheus-client python3-numpy iproute2"""
_RUNTIMES = "podman crun runc catatonit docker.io apparmor busybox-static"
# No guest has kernel headers, and Debian 12's have no compiler either.
PACKAGES = {
    "bullseye": _BASE,
    "bookworm": f"{_BASE} {_TESTS} {_RUNTIMES} apprise exim4-daemon-light",
    "bookworm-arm64": f"{_BASE} {_TESTS} binutils",
    "trixie": f"{_BASE} {_TESTS} {_RUNTIMES} docker-cli make gcc libc6-dev apprise postfix",
    "trixie-arm64": f"{_BASE} {_TESTS} binutils",
    "sid": f"{_BASE} {_TESTS} make gcc libc6-dev util-linux-extra",
}

JOB_UNIT = """[Unit]
Description=The job that the host asked for
After=basic.target

[Service]
Type=oneshot
ExecStart=/bin/sh -c "bash /exchange/job; sync; systemctl poweroff --force"
StandardInput=tty-force
StandardOutput=inherit
Environment=HOME=/root LANG=C.UTF-8
TasksMax=infinity
IgnoreSIGPIPE=no
"""

# They would cost time, or take the console from the job.
MASKED = ["serial-getty@ttyS0", "getty@tty1", "getty-static", "systemd-logind", "e2scrub_reap"]
MASKED += ["serial-getty@ttyAMA0", "apparmor"]


def _furnish(root):
    units = root / "etc/systemd/system"
    (units / "job.service").write_text(JOB_UNIT)
    (units / "multi-user.target.wants/job.service").symlink_to("../job.service")
    for unit in MASKED:
        (units / f"{unit}.service").symlink_to("/dev/null")
    shutil.rmtree(units / "timers.target.wants", ignore_errors=True)
    for name in ("docker", "containerd", "podman", "netavark", "exim4", "postfix"):
        for link in [*units.glob(f"*.wants/{name}*"), *root.glob(f"etc/rc?.d/S*{name}")]:
            link.unlink()  # their tests start them


def image_of(name):
    """The folder with a system's disk and kernel. The systems of one suite share it."""
    system = SYSTEMS[name]
    shared = system.image_name
    kernels = {it.kernel: it.kernel for it in SYSTEMS.values() if it.image_name == shared}
    parts = PACKAGES[shared].split(), kernels, _furnish, [Path(__file__)]
    return image(Recipe(shared, system.suite, *parts, system.architecture))


if __name__ == "__main__":
    for system in sys.argv[1:]:
        image_of(system)

"""Containers: the programs of their runtimes, their names, and the commands that enter them.

In the tables of base names, which the kernel side is given, a trailing `*` stands for any ending.
"""

import posixpath
import re
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from ebph.model.baselines.signs import SHELLS
from ebph.model.workloads import naming
from ebph.model.workloads.cgroups import LONG_ID

# fmt: off
ENGINES = (
    "conmon", "conmonrs", "containerd", "containerd-shim*", "crio", "docker", "dockerd", "kubelet",
    "nerdctl", "podman",
)
"""Programs that fetch, make and watch containers. What they do for root is no workload's habit."""
ENGINE_HELPERS = (
    "aardvark-dns", "apparmor_parser", "bandwidth", "bridge", "check", "docker-init",
    "docker-proxy", "firewall", "gzip", "host-local", "kmod", "loopback", "mount", "netavark",
    "nft", "pigz", "pinns", "portmap", "ps", "ptp", "systemctl", "systemd-run", "tini-static",
    "tuning", "umount", "unpigz", "xtables-*", "xz",
)
"""Nor is what these do when an engine runs them. dockerd makes `check` itself, at each start."""
OCI_RUNTIMES = ("crun", "docker-runc", "runc", "youki")
"""The programs by which an engine starts a container, or enters one."""
# fmt: on

Runtime = Literal["none", "engine", "oci"]

_CUT = "..."
_RUNTIMES_COPY = re.compile("memfd:(?:runc|crun)_cloned:")
_DEFAULT_REGISTRY = re.compile(r"(?:(?:index\.)?docker\.io/)?(?:library/(?!.*/))?")
_IMAGE_ID = re.compile(r"(?:sha256:)?[0-9a-f]{12,64}")


class Names(NamedTuple):
    """What a runtime calls a container. All of it is hostile text."""

    name: str | None = None
    image: str | None = None
    pod: str | None = None
    namespace: str | None = None


Command = list[str]


class Description(NamedTuple):
    """What a runtime keeps of a container."""

    names: Names = Names()
    health_checks: list[Command] | None = None
    """The commands by which the runtime checks it; None if it does not say, as under Kubernetes."""
    is_build_step: bool = False
    """It runs one line of a Dockerfile. What that does is no habit, and is to become the image."""


class Visit(NamedTuple):
    """The command by which a runtime entered a running container, as `docker exec` does."""

    program: str
    arguments: Command
    """As the process has them. The last ends in `...` if there were more."""
    is_script: bool = False

    @property
    def command(self) -> Command:
        """The words that were given to the runtime: for a script, less its interpreter's."""
        names = [posixpath.basename(word) for word in self.arguments[1:3]]
        script = posixpath.basename(self.program)
        if self.is_script and names:
            return self.arguments[1 + (names.index(script) if script in names else 0) :]
        return self.arguments

    @property
    def _launched(self) -> tuple[str, Command]:
        """Its program and arguments, or those of a shell that it only starts, as `env sh` does."""
        if naming.split_command(self.program, self.arguments)[0] in naming.LAUNCHERS:
            for place, word in enumerate(self.arguments[1:], 1):
                if posixpath.basename(word) in SHELLS:
                    return word, self.arguments[place:]
        return self.program, self.arguments

    @property
    def is_shell(self) -> bool:
        """Whether it is a shell that is given a text to run, or reads commands."""
        name, _ = naming.split_command(*self._launched)
        has_script = self.is_script or naming.operand_of(*self._launched)
        return name in SHELLS and not has_script

    @property
    def is_interactive(self) -> bool:
        """Whether it is a shell that reads its commands, as one that a person types into does."""
        _, words = naming.split_command(*self._launched)
        has_text = any(re.fullmatch(r"-[a-zA-Z]*c[a-zA-Z]*", word) for word in words)
        return self.is_shell and not has_text

    def is_one_of(self, commands: list[Command]) -> bool:
        """Whether it is one of some commands, wherever PATH has found its program."""
        own = _comparable(self.command)
        if own.endswith(_CUT):
            return any(_comparable(it).startswith(own.removesuffix(_CUT)) for it in commands)
        return own in map(_comparable, commands)


def _comparable(command: Command) -> str:
    return "\0".join([*map(posixpath.basename, command[:1]), *command[1:]])


def runtime_of(program: str, comm: str) -> Runtime:
    """What root's process is to the runtimes, by its program and name. For one that is adopted."""
    name = posixpath.basename(program)
    if name in OCI_RUNTIMES or _RUNTIMES_COPY.match(program) or comm.startswith("runc:["):
        return "oci"
    is_engine = any(fnmatchcase(name, pattern) for pattern in ENGINES)
    return "engine" if is_engine else "none"


def workload_name(image: str | None) -> str | None:
    """An image without its tag, its digest and the default registry; None if it has only an ID."""
    if not image or _IMAGE_ID.fullmatch(image):
        return None
    folder, slash, last = image.partition("@")[0].rpartition("/")
    name = folder + slash + last.partition(":")[0]
    return naming.bounded(_DEFAULT_REGISTRY.sub("", name, count=1)) or None


def container_to_start(arguments: Command) -> str | None:
    """The ID of the container that an OCI runtime with these arguments is about to make."""
    is_making = not {"create", "run"}.isdisjoint(arguments)
    return arguments[-1] if is_making and LONG_ID.fullmatch(arguments[-1]) else None

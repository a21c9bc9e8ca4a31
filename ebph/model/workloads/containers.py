"""Containers: the programs of their runtimes, their names, and the commands that enter them.

In the tables of base names, which the kernel side is given, a trailing `*` stands for any ending.

With BuildKit or `podman build`, a build step belongs to the workload that ran the builder. If an
image has several names, containerd gives the first.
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
"""Programs that pull, create and monitor containers. When root runs one, no baseline learns it."""
ENGINE_HELPERS = (
    "aardvark-dns", "apparmor_parser", "bandwidth", "bridge", "check", "docker-init",
    "docker-proxy", "firewall", "gzip", "host-local", "kmod", "loopback", "mount", "netavark",
    "nft", "pigz", "pinns", "portmap", "ps", "ptp", "systemctl", "systemd-run", "tini-static",
    "tuning", "umount", "unpigz", "xtables-*", "xz",
)
"""These are also left out of baselines, if an engine runs them. dockerd writes `check` at start."""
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
    """The details that a runtime stores about a container."""

    names: Names = Names()
    health_checks: list[Command] | None = None
    """Its health check commands. None if the runtime does not store them, as under Kubernetes."""
    is_build_step: bool = False
    """Whether it runs one line of a Dockerfile. That builds an image, so it is not learnt."""


class ExecSession(NamedTuple):
    """An exec session: a command that was run in a running container, as by `docker exec`."""

    program: str
    arguments: Command
    """The process's argv. The last one ends in `...` if the list was cut."""
    is_script: bool = False

    @property
    def command(self) -> Command:
        """The command as given to the runtime. For a script, the interpreter is left out."""
        names = [posixpath.basename(word) for word in self.arguments[1:3]]
        script = posixpath.basename(self.program)
        if self.is_script and names:
            return self.arguments[1 + (names.index(script) if script in names else 0) :]
        return self.arguments

    @property
    def _launched(self) -> tuple[str, Command]:
        """Its program and arguments, or the shell's if it only launches one, as in `env sh`."""
        if naming.split_command(self.program, self.arguments)[0] in naming.LAUNCHERS:
            for place, word in enumerate(self.arguments[1:], 1):
                if posixpath.basename(word) in SHELLS:
                    return word, self.arguments[place:]
        return self.program, self.arguments

    @property
    def is_shell(self) -> bool:
        """Whether it is a shell with no script file: one that has `-c`, or reads its input."""
        name, _ = naming.split_command(*self._launched)
        has_script = self.is_script or naming.operand_of(*self._launched)
        return name in SHELLS and not has_script

    @property
    def is_interactive(self) -> bool:
        """Whether it is a shell that reads commands from its input, as when a person types."""
        _, words = naming.split_command(*self._launched)
        return self.is_shell and not naming.has_shell_command(words)

    def is_one_of(self, commands: list[Command]) -> bool:
        """Whether it is one of some commands, ignoring the folder of the program."""
        own = _comparable(self.command)
        if own.endswith(_CUT):
            return any(_comparable(it).startswith(own.removesuffix(_CUT)) for it in commands)
        return own in map(_comparable, commands)


def _comparable(command: Command) -> str:
    return "\0".join([*map(posixpath.basename, command[:1]), *command[1:]])


def runtime_of(program: str, comm: str) -> Runtime:
    """Whether an adopted process of root's is a container engine, an OCI runtime or neither."""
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

"""One thing that a workload ran, opened or talked to."""

import stat
from typing import Literal, NamedTuple, get_args

Kind = Literal["run", "load", "read", "write", "connect", "listen", "privilege"]
KINDS: tuple[Kind, ...] = get_args(Kind)
WorkloadKind = Literal["container", "unit", "tree"]
Way = Literal[
    "mode",
    "setuid",
    "setgid",
    "setuid file",
    "setgid file",
    "owner",
    "attribute",
    "symlink",
    "remove",
    "link",
    "rename",
    "rename to",
    "folder",
    "exec",
]
"""How a path was written to, if not by its contents; or that a container was entered."""
COMMANDS = "exec ", "shell "
"""What begins the object of entering a container: by a command that may be a habit, or a shell."""

# By a part of a call's name. `symlink` and `unlink` must come before `link`.
_WAYS: dict[str, Way] = {
    "chmod": "mode",
    "chown": "owner",
    "xattr": "attribute",
    "symlink": "symlink",
    "unlink": "remove",
    "rmdir": "remove",
    "link": "link",
    "rename": "rename",
    "mkdir": "folder",
}


class Access(NamedTuple):
    """An access, with what the kernel knew of its object at that moment.

    The object of a file is its absolute path, which begins with `...` if it was too long. That of a
    socket is `tcp 127.0.0.1:80`, `udp [::1]:53`, a path, or `@name`. That of a privilege is one of
    `ptrace`, `root`, `mount`, `namespace`, `module`, `bpf` and `raw socket`; or one of `COMMANDS`
    and a command line.
    """

    kind: Kind
    object: str
    refused: bool = False
    mode: int = 0
    """The file's type and permissions, as in `st_mode`; 0 if they are not known."""
    owner: int = 0
    user: int = 0
    """Whose rights the process had."""
    made_folder: bool = False
    removed: bool = False
    """The write took this name away, by removing or renaming it."""
    deleted: bool = False
    """The file has no name left, or never had one."""
    memfd: bool = False
    """The file is only memory, and its object is `memfd:NAME`."""
    shared_folder: bool = False
    """Anyone may write to the folder that the file is in."""
    network_input: bool = False
    """The program that was run has a network socket as its standard input."""
    any_port: bool = False
    """The kernel chose the port that is listened on."""
    upper_layer: bool = False
    """The program that was run is not as its container's image has it."""
    no_folder: bool = False
    """The call shows that its object is not a folder, even if the mode is not known."""


def is_command(access: Access) -> bool:
    """Whether an access is that of entering a container."""
    return access.kind == "privilege" and access.object.startswith(COMMANDS)


def set_id_bits(access: Access) -> int:
    """The setuid and setgid bits that a write left on a regular file."""
    is_left = access.kind == "write" and stat.S_ISREG(access.mode) and not access.refused
    return access.mode & (stat.S_ISUID | stat.S_ISGID) if is_left else 0


def way_of(access: Access, call: str | None) -> Way | None:
    """How a write changed its path. A request of io_uring has no call, and so tells less."""
    if is_command(access):
        return "exec"
    way = next((way for part, way in _WAYS.items() if part in (call or "")), None)
    if way == "mode" and (bits := set_id_bits(access)):
        return "setuid" if bits & stat.S_ISUID else "setgid"
    if not (way or access.removed) and (bits := set_id_bits(access)):
        return "setuid file" if bits & stat.S_ISUID else "setgid file"
    if not call:
        return "folder" if access.made_folder else "remove" if access.removed else None
    return "rename to" if way == "rename" and not (access.removed or access.refused) else way

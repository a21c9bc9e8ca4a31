"""Accesses: a workload's use of one program, file, socket or privilege."""

import stat
from typing import Literal, NamedTuple, get_args

Kind = Literal["run", "load", "read", "write", "connect", "listen", "privilege"]
KINDS: tuple[Kind, ...] = get_args(Kind)
WorkloadKind = Literal["container", "unit", "tree", "job", "login"]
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
    "empty",
    "exec",
    "script",
]
"""How a write changed a path other than by its contents. `exec` marks an exec session, and `script`
a read by an interpreter.
"""
COMMANDS = "exec ", "shell "
"""The prefixes of an exec session's object: one for an ordinary command, one for a shell."""
MAX_OBJECT = 1024
"""A longer object is cut to its last characters before it is judged."""

# Keyed by a substring of the call's name. `symlink` and `unlink` must come before `link`.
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
    """An access, with what the kernel knew about its object at that moment.

    For a file, the object is its absolute path, which begins with `...` if it was too long. For a
    socket it is `tcp 127.0.0.1:80`, `udp [::1]:53`, a path, or `@name`. For a privilege it is a
    name such as `ptrace`. For an exec session it is one of `COMMANDS` followed by a command line.
    """

    kind: Kind
    object: str
    refused: bool = False
    mode: int = 0
    """The file's type and permissions, as in `st_mode`; 0 if they are not known."""
    owner: int = 0
    user: int = 0
    """The user whose permissions the process had."""
    made_folder: bool = False
    removed: bool = False
    """The write removed or renamed this path."""
    deleted: bool = False
    """The file has no name left, or never had one."""
    memfd: bool = False
    """The file exists only in memory, and its object is `memfd:NAME`."""
    shared_folder: bool = False
    """Anyone may write to the folder that the file is in."""
    network_input: bool = False
    """The program that was run has a network socket as its standard input."""
    any_port: bool = False
    """The kernel chose the port that is listened on."""
    upper_layer: bool = False
    """The program that was run was written or changed after its container started."""
    no_folder: bool = False
    """The call shows that its object is not a folder, even if the mode is not known."""
    by_interpreter: bool = False
    """It was read by a shell or an interpreter that the workload had called."""
    terminal_input: bool = False
    """The program that was run has a terminal as its standard input."""
    emptied: bool = False
    """The write cut an existing file to nothing."""
    moved_in: bool = False
    """A rename brought a file or folder to this path."""
    created: bool = False
    """The open created the file."""
    exclusive: bool = False
    """The open would have failed if the file had existed."""
    interpreted: bool = False
    """It is such an interpreter's script, and the workload could have written it."""
    starts_one_program: bool = False
    """It is a shell whose whole command is one program, by its full path, with plain arguments."""
    account: str = ""
    """The name of the real user whom the process acted as, if that name is in the path."""
    act: str = ""
    """The sensitive act that it is judged as, if any. See acts.py."""


def truncated(access: Access) -> Access:
    """An access whose object has at most `MAX_OBJECT` characters."""
    if len(access.object) <= MAX_OBJECT:
        return access
    return access._replace(object="..." + access.object[3 - MAX_OBJECT :])


def is_command(access: Access) -> bool:
    """Whether an access is the command of an exec session in a container."""
    return access.kind == "privilege" and access.object.startswith(COMMANDS)


def set_id_bits(access: Access) -> int:
    """The setuid and setgid bits that a write left on a regular file."""
    is_left = access.kind == "write" and stat.S_ISREG(access.mode) and not access.refused
    return access.mode & (stat.S_ISUID | stat.S_ISGID) if is_left else 0


def way_of(access: Access, call: str | None) -> Way | None:
    """How a write changed its path. An io_uring request has no call name, so less is known."""
    if is_command(access):
        return "exec"
    if access.interpreted:
        return "script"
    if access.act == "log" and access.emptied:
        return "empty"
    way = next((way for part, way in _WAYS.items() if part in (call or "")), None)
    if way == "mode" and (bits := set_id_bits(access)):
        return "setuid" if bits & stat.S_ISUID else "setgid"
    if not (way or access.removed) and (bits := set_id_bits(access)):
        return "setuid file" if bits & stat.S_ISUID else "setgid file"
    if not call:
        return "folder" if access.made_folder else "remove" if access.removed else None
    return "rename to" if way == "rename" and not (access.removed or access.refused) else way

"""How a running process was started, as far as /proc still shows. All of it is hostile text."""

import os
from contextlib import suppress
from ipaddress import ip_address
from typing import NamedTuple

from ebph.host import procfs
from ebph.host.files import handle
from ebph.host.scripts import ScriptGoneError, open_in_root, open_script
from ebph.model.workloads.naming import MAX_ARGUMENT_BYTES, abridged, operand_of

_DELETED = " (deleted)"
_MAX_ENVIRONMENT_BYTES = 1 << 16
_MAX_COMMAND_BYTES = 1 << 20


class Link(NamedTuple):
    """A file as /proc names it: by its path in the mount namespace in which it was opened."""

    path: str
    deleted: bool = False
    memfd: bool = False


class Command(NamedTuple):
    """A program, its arguments and its working folder: the parameters of `tree_name`."""

    program: str
    arguments: list[str]
    cwd: str
    is_script: bool = False


def parse_link(text: str) -> Link:
    """Parse the target of a link in /proc, or a name in /proc/PID/maps."""
    path = text.removesuffix(_DELETED)
    memfd = path != text and path.startswith("/memfd:")
    return Link(path[1:] if memfd else path, path != text, memfd)


def read_link(path: str) -> Link:
    """The target of a link in /proc, with an empty path if it is gone. This cannot hang."""
    try:
        return parse_link(os.readlink(path))
    except OSError:
        return Link("")


def executable(pid: int) -> tuple[int, Link]:
    """A live thread of a process, and its executable. The main thread may have exited."""
    if (link := read_link(f"/proc/{pid}/exe")).path:
        return pid, link
    links = ((tid, read_link(f"/proc/{tid}/exe")) for tid in procfs.tids(pid))
    return next((each for each in links if each[1].path), (pid, link))


def arguments(tid: int) -> list[str]:
    """The start of a command line, including argv[0]."""
    return os.fsdecode(procfs.read(f"/proc/{tid}/cmdline", MAX_ARGUMENT_BYTES)).split("\0")


def _variable(tid: int, name: bytes) -> str:
    """A variable of the environment that a process started with; empty if it has none."""
    environment = b"\0" + procfs.read(f"/proc/{tid}/environ", _MAX_ENVIRONMENT_BYTES)
    return os.fsdecode(environment.partition(b"\0%s=" % name)[2].partition(b"\0")[0])


def terminal(pid: int) -> int:
    """The device of a process's controlling terminal, or 0."""
    stat = procfs.read(f"/proc/{pid}/stat")
    return procfs.stat_fields(stat, 7)[0] & 0xFFFFFFFF if stat else 0


def client_address(tid: int) -> str | None:
    """The address that sshd says a process's login came from."""
    with suppress(ValueError):
        return str(ip_address(_variable(tid, b"SSH_CONNECTION").split(" ")[0].partition("%")[0]))
    return None


def _abridged_arguments(tid: int) -> list[str]:
    line = procfs.read(f"/proc/{tid}/cmdline", _MAX_COMMAND_BYTES)
    return abridged(line, line, len(line))


def _resolve(tid: int, path: str) -> str:
    """Resolve the links in an absolute path, inside a process's root. Empty if it is missing."""
    with suppress(OSError), handle(f"/proc/{tid}/root") as root:
        return _path_of(open_in_root(root, root, os.fsencode(path)))
    return ""


def _path_of(fd: int) -> str:
    """Return the path of a descriptor, and close the descriptor."""
    path = read_link(f"/proc/self/fd/{fd}").path
    os.close(fd)
    return path


def _first_folder(tid: int, parent: int, script: str) -> str:
    """The folder that a script's relative path started from. The process may have left it."""
    cwd = read_link(f"/proc/{tid}/cwd").path
    if os.path.lexists(f"/proc/{tid}/cwd/{script}"):
        return cwd
    pwd = _variable(tid, b"PWD")
    for folder in filter(None, (pwd, read_link(f"/proc/{parent}/cwd").path)):
        if _resolve(tid, f"{folder}/{script}"):
            return _resolve(tid, folder)
    # The script is gone, or was named without its extension. Daemons often change to /.
    return (pwd and cwd == "/" and _resolve(tid, pwd)) or cwd


def first_command(tid: int, parent: int, program: str) -> Command:
    """The command that started a thread whose executable is `program`.

    This looks for its script, so it can block on the file system that holds the script.
    """
    words, by_shebang = _abridged_arguments(tid), False
    try:
        if (script := open_script(tid)) is not None:
            return Command(_path_of(script), words, "/", is_script=True)
    except ScriptGoneError:
        by_shebang = True
    except OSError:
        pass
    operand = operand_of(program, words)
    if not operand or not operand.is_path or operand.text.startswith("/"):
        return Command(program, words, "/")
    folder = _first_folder(tid, parent, operand.text)
    if by_shebang and (found := _resolve(tid, f"{folder}/{operand.text}")):
        return Command(found, words, "/", is_script=True)
    return Command(program, words, folder)

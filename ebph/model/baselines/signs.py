"""The first-minute rules, which report an access even during learning, and access severity."""

import re
import stat
from collections.abc import Sequence

from ebph.model.baselines.access import COMMANDS, Access, is_command
from ebph.model.baselines.acts import RULE_OF_ACT
from ebph.model.baselines.acts import Rule as Rule
from ebph.model.baselines.bursts import burst_in
from ebph.model.baselines.places import GUARDED_NAMES as GUARDED_NAMES
from ebph.model.baselines.places import File
from ebph.model.incident import Severity

_SHELLS = "sh ash dash bash rbash zsh ksh ksh93 mksh csh bsd-csh tcsh fish yash busybox"
SHELLS = frozenset(_SHELLS.split())
_ONE_PROGRAM = re.compile(r"/[\w./+-]+(?: [\w ./+=@:,%'-]*)?")
_LOGROTATE = "/usr/sbin/logrotate", "/usr/bin/logrotate"
_LESSER_PRIVILEGES = "group", "capabilities", "keyring", "vsock", "sctp", "rare socket"
_OWN_FILES = "/proc/self/fd"
"""Programs list this to close their descriptors. That is harmless, although its mode is private."""


MEMFD = Rule("memfd", "a program that exists only in memory", "high")
DELETED = Rule("deleted", "a file that has been deleted", "high")
NETWORK_SHELL = Rule("network_shell", "a shell whose input is a network socket", "high")
SHARED_FOLDER = Rule("shared_folder", "a file in a folder that anyone may write to", "medium")
PERSISTENCE = Rule("persistence", "a place that grants persistence", "high")
NOT_IN_IMAGE = Rule("not_in_image", "a program that is not part of the image", "high")
EXEC_SHELL = Rule("exec_shell", "a shell", "medium")
RULED_KINDS = "run", "write", "privilege"
"""The kinds of access that these rules apply to."""
RULES = {
    rule.name: rule
    for rule in (
        MEMFD,
        DELETED,
        NETWORK_SHELL,
        SHARED_FOLDER,
        PERSISTENCE,
        NOT_IN_IMAGE,
        EXEC_SHELL,
        *RULE_OF_ACT.values(),
    )
}


def is_shell(path: str) -> bool:
    """Whether a program has the name of a shell."""
    return path.rpartition("/")[2] in SHELLS


def shell_command(arguments: Sequence[str]) -> str:
    """The command that a shell was given with `-c`, or else nothing."""
    words = [it for it in arguments[1:4] if it != "--"]
    return words[1] if words[:1] == ["-c"] and words[1:] else ""


def starts_one_program(arguments: Sequence[str]) -> bool:
    """Whether a shell only stands in for an exec, as it does for PHP's `mail`."""
    return bool(_ONE_PROGRAM.fullmatch(shell_command(arguments)))


def first_minute(access: Access) -> Rule | None:
    """The rule that reports an access regardless of what has been learnt, if any."""
    if access.act:
        return RULE_OF_ACT[access.act]
    if access.kind == "run":
        if access.network_input and is_shell(access.object):
            return NETWORK_SHELL
        if access.memfd:
            return MEMFD
        if access.deleted:
            return DELETED
        if access.upper_layer:
            return NOT_IN_IMAGE
        if access.shared_folder:
            return SHARED_FOLDER
    elif access.kind == "privilege":
        return EXEC_SHELL if access.object.startswith(COMMANDS[True]) else None
    elif access.kind == "write":
        return file_rule(File(access))
    return None


def file_rule(file: File) -> Rule | None:
    """The first-minute rule for a service's read or write."""
    access = file.access
    if access.act:
        return RULE_OF_ACT[access.act]
    plants = access.kind == "write" and not access.removed and file.grants_persistence()
    return PERSISTENCE if plants else None


def is_log_rotation(program: str | None, uid: int, access: Access) -> bool:
    """Whether an access is by root's logrotate in /var/log.

    These are ignored, since months can pass before a given log is first rotated.
    """
    is_of_log = access.kind in ("read", "write") and access.object.startswith("/var/log/")
    return is_of_log and program in _LOGROTATE and not (uid or access.refused)


def gains_nothing(access: Access) -> bool:
    """Whether an access is root's change of its own group or capabilities."""
    is_roots = access.kind == "privilege" and not (access.user or access.refused)
    return is_roots and access.object in ("group", "capabilities")


def severity_of(access: Access) -> Severity:
    """The severity of an access that is not in its workload's baseline."""
    rule = first_minute(access)
    if rule and access.act:
        return rule.severity
    if gains_nothing(access):
        return "low"
    is_lesser = access.object in _LESSER_PRIVILEGES or burst_in(access.object)
    if is_command(access) or (access.kind == "privilege" and is_lesser):
        return "medium"
    is_open_shell = (
        access.kind == "run" and is_shell(access.object) and not access.starts_one_program
    )
    if access.kind == "privilege" or is_open_shell:
        return "high"
    if rule:
        return rule.severity
    if access.kind != "read":
        return "medium"
    file = File(access)
    if file.is_secret():
        return "high"
    is_public = (access.mode & stat.S_IROTH or access.object == _OWN_FILES) and not access.refused
    return "low" if is_public and not (file.hints_at_secret() or access.interpreted) else "medium"

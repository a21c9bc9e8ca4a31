"""Which sensitive act an access is, in a login or in a server. baselines/acts.py has the table."""

import posixpath
import re
import stat
from collections.abc import Sequence
from typing import NamedTuple

from ebph.model.baselines import signs
from ebph.model.baselines.access import Access, set_id_bits
from ebph.model.baselines.acts import ACTS
from ebph.model.baselines.bursts import Burst
from ebph.model.baselines.patterns.sockets import split_endpoint
from ebph.model.baselines.places import KEY_FOLDERS, File
from ebph.model.workloads.containers import runtime_of
from ebph.model.workloads.logins import AUTHENTICATORS
from ebph.model.workloads.naming import (
    LOGIN_PROGRAMS,
    SCHEDULERS,
    SERVICE_MANAGERS,
    has_shell_command,
    operand_of,
)

LOG_CLUE = "/var/log/"
_OF_PROCESSES = re.compile(r"/proc/(self/.*|.*/environ)")
"""`ps` reads every process's environment, and many tools read init's."""
_ENABLING = frozenset(("enable", "reenable", "link", "add-wants", "add-requires"))
_OPENING_SESSIONS = *LOGIN_PROGRAMS, *SCHEDULERS
_SYSTEM_DAEMONS = "/usr/sbin/", "/usr/lib/", "/usr/libexec/"
# fmt: off
_DATABASES = (
    "clickhouse", "etcd", "influxd", "mariadbd", "mongod", "mysqld", "postgres", "prometheus",
    "victoria-metrics",
)
"""Any query may have these read or replace all their files, as for a dump or a compaction."""
# fmt: on
_EXPENDABLE = re.compile(r"(?<![a-z])(caches?|te?mp|sessions?|spool|queue)(?![a-z])[^/]*/")


class Deed(NamedTuple):
    """An access, with the process that made it."""

    access: Access
    program: str = ""
    arguments: Sequence[str] = ()
    target: str | None = None
    """The target of a new link."""


class Person(NamedTuple):
    """The user of a login, and the one whom its process acts as."""

    uid: int
    home: str
    acts_as_system: bool = False
    """The process has the rights of a system account, such as www-data."""
    acting_home: str = ""
    acting_has_shell: bool = False


def is_judged_by_arguments(access: Access) -> bool:
    """Whether a run can be harmless at one time and a sensitive act at the next."""
    if access.kind != "run":
        return False
    is_on_terminal = access.terminal_input and signs.is_shell(access.object)
    return is_on_terminal or access.object.endswith("/systemctl")


def _is_interactive(deed: Deed) -> bool:
    """Whether a shell takes its commands from its input."""
    arguments = list(deed.arguments)
    return not (has_shell_command(arguments[1:]) or operand_of(deed.access.object, arguments))


def _secret_act(file: File) -> str | None:
    if not file.has_secret_name():
        return None
    if file.holds_passwords():
        return "passwords"
    return None if file.is_folder or _OF_PROCESSES.fullmatch(file.access.object) else "secret"


def _links_to_secret(deed: Deed, file: File) -> bool:
    """Whether a new link gives a secret a name that does not look like one."""
    if not deed.target:
        return False
    target = File(Access("read", posixpath.normpath(posixpath.join(file.folder, deed.target))))
    is_renewal = target.extension == ".pem" and not deed.target.startswith("/")  # as by certbot
    return bool(_secret_act(target)) and not (file.has_secret_name() or is_renewal)


def _runs_as_system_group(access: Access) -> bool:
    """Whether root has left a program setgid. Users put that bit on whole trees of shared data."""
    return bool(set_id_bits(access) and access.mode & stat.S_IXGRP and not access.owner)


def _file_act(deed: Deed) -> str | None:
    access = deed.access
    file = File(access)
    if stat.S_ISBLK(access.mode):
        return "disk"
    if access.kind == "read":
        return _secret_act(file)
    if not access.removed and (act := file.persistence()):
        return act
    if _links_to_secret(deed, file):
        return "secret link"
    if set_id_bits(access) & stat.S_ISUID or _runs_as_system_group(access):
        return "setuid"
    return "log" if access.emptied and LOG_CLUE in access.object else None


def _is_own(access: Access, person: Person) -> bool:
    """Whether a secret is the person's, or is just what root's shell keeps under sudo."""
    if access.object.startswith(f"{person.home}/") or 0 != person.uid == access.owner:
        return True
    is_key = not KEY_FOLDERS.isdisjoint(access.object.split("/"))
    return access.object.startswith(f"{person.acting_home}/") and not is_key


def act_in_login(deed: Deed, person: Person) -> str | None:
    """The sensitive act that an access in a login is, if any."""
    access = deed.access
    match access.kind:
        case "run" if signs.is_shell(access.object) and person.acts_as_system:
            is_own_login = access.user == person.uid
            if _is_interactive(deed):
                is_intended = person.acting_has_shell and not is_own_login  # as in `su postgres`
                return "system login" if is_intended else "system shell"
            return "system login" if is_own_login else None
        case "run" if access.object.endswith("/systemctl"):  # systemd makes the links, unwatched
            return "unit" if not access.user and _ENABLING.intersection(deed.arguments) else None
        case "listen":
            return "listener" if split_endpoint(access.object) else None
        case "privilege":
            return access.object if access.object in ACTS else None
        case "write" if access.removed and LOG_CLUE in access.object:
            return "log"
        case "read" | "write":
            act = _file_act(deed)
            return None if act == "secret" and _is_own(access, person) else act
    return None


def is_housekeeping(deed: Deed, uid: int) -> bool:
    """Whether an access is the work of logrotate, sudo, a container engine or a user's systemd.

    That systemd passes PAM and tries privileges as it starts. Its writes still count.
    """
    access, is_packaged = deed.access, deed.program.startswith("/usr/")
    name = posixpath.basename(deed.program) if is_packaged else ""
    if name in SERVICE_MANAGERS:
        return access.kind in ("privilege", "read")
    if name in AUTHENTICATORS:  # the kernel side knows only those that root owns, which `at` is not
        return access.kind == "read" or access.object == "root"
    if is_packaged and runtime_of(deed.program, "") != "none":
        return access.kind != "run"
    return signs.is_log_rotation(deed.program, uid, access)


def act_in_server(deed: Deed, *, wrote_it: bool) -> str | None:
    """The sensitive act that an access of a server is, if any."""
    access, act = deed.access, None
    if access.kind == "run" and signs.is_shell(access.object):
        if access.terminal_input and _is_interactive(deed):
            return "terminal"
        return None if signs.starts_one_program(deed.arguments) else "shell"
    if access.kind == "run":
        return "own program" if wrote_it else None
    if access.kind == "privilege":
        act = access.object
    elif access.kind in ("read", "write"):
        act = _file_act(deed)
    return act if act in ACTS and ACTS[act].in_server != "never" else None


def is_daemons_own_work(program: str, parent: str, *, has_clients: bool) -> bool:
    """Whether a process has secrets and privileges for its daily work.

    That is so of sshd and cron, and of a packaged daemon's process that no client has reached.
    """
    name = posixpath.basename(program)
    is_trusted = program.startswith("/usr/") and name in (*_OPENING_SESSIONS, *AUTHENTICATORS)
    if is_trusted or parent in _OPENING_SESSIONS:
        return True
    return program.startswith(_SYSTEM_DAEMONS) and not has_clients


def is_harmless_burst(burst: Burst, example: Access, program: str) -> bool:
    """Whether a burst is a database's own work, or of files that are public or expendable."""
    if posixpath.basename(program) in _DATABASES:
        return True
    file = File(example._replace(mode=0))
    is_public = example.mode & stat.S_IROTH and (
        file.is_published() or example.owner != example.user
    )
    if burst.sort == "read" and (is_public or file.is_code()):
        return True
    below_tmp = example.object.removeprefix("/var").removeprefix("/tmp/")  # which can hold anything
    return bool(_EXPENDABLE.search(below_tmp))

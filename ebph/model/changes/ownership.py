"""Whose is it? A workload's own folders and temporary files, and what it could have written."""

import posixpath
import re
import stat
from itertools import islice, takewhile

from ebph.model.baselines import shapes
from ebph.model.baselines.access import Access
from ebph.model.baselines.patterns.folders import is_system
from ebph.model.baselines.places import File, Guard
from ebph.model.baselines.signs import is_shell
from ebph.model.changes.cases import Account, Case, Excuse, Inode, Place, is_made_in_shared_folder
from ebph.model.workloads.naming import operand_of

_NEVER_ROOTS_OWN = re.compile(r"/(bin|boot|dev|etc|lib|proc|root|sbin|sys|usr)/")
_BY_USER = "/var/mail/", "/var/spool/", "/run/"
_MAX_OTHER_USERS = 8
_IGNORE = Excuse("ignore")


def account_in(path: str, owner: int, accounts: dict[int, Account]) -> str:
    """The real user whose name is in a path: as a home, in a spool, or on a file of that user's."""
    names = path.split("/")
    for uid, (name, home) in accounts.items():
        if uid and name in names and (uid == owner or path.startswith((f"{home}/", *_BY_USER))):
            return name
    return ""


def _others_paths(case: Case, path: str) -> list[str]:
    """A path of the user whom a process acts as, as it would be for other users that it knows."""
    if not case.access.user or not (own := case.accounts.get(case.access.user)):
        return []
    known = (it for it in case.accounts.values() if it != own and it.name in case.habits.components)
    others = list(islice(known, _MAX_OTHER_USERS))
    if path.startswith(f"{own.home}/"):
        return [it.home + path.removeprefix(own.home) for it in others]
    names = path.split("/")
    return [
        "/".join(it.name if x == own.name else x for x in names)
        for it in others
        if own.name in names
    ]


def as_for_another_user(case: Case) -> Excuse | None:
    """Excuse what a service does as one user, if its baseline has it doing so for another."""
    access, baseline = case.access, case.habits.baseline
    if not any(
        baseline.covers(access._replace(object=it)) for it in _others_paths(case, access.object)
    ):
        return None
    return (
        Excuse("learn")
        if access.account and case.is_on_file and case.file.grants_persistence()
        else _IGNORE
    )


def _owned_folders(place: Place, user: int) -> list[str]:
    """The folders right above a file that a user owns and others cannot write, nearest first."""
    if not user and _NEVER_ROOTS_OWN.match(place.path):
        return []

    def is_owned(folder: tuple[str, Inode]) -> bool:
        path, inode = folder
        is_shared = is_system(path) and not (user and path.startswith("/home/"))
        return inode.owner == user and not (inode.mode & stat.S_IWOTH or is_shared)

    return [path for path, _ in takewhile(is_owned, reversed(place.folders()))]


def own_folder(case: Case, place: Place, user: int) -> str | None:
    """The workload's own folder that a path is in, if any."""
    if declared := next((it for it in case.declared if place.path.startswith(f"{it}/")), None):
        return declared
    owned, habits = _owned_folders(place, user), case.habits
    if user and (account := case.accounts.get(user)) and account.home in owned:
        # A person's home is not the service's. One of its folders is, if that is so for others.
        top = "/".join(place.path.split("/")[: account.home.count("/") + 2])
        return top if any(map(habits.writes_beneath, [top, *_others_paths(case, top)])) else None
    return next((it for it in reversed(owned) if habits.names_in("write", it)), None)


def could_have_written(case: Case, place: Place) -> bool:
    """Whether a workload or one of its users could have made a file what it is.

    Root can write anything. But what a workload writes as root is either in its baseline, or in its
    own folders, or has been seen as a new access.
    """
    users, baseline = case.activity.users | {case.access.user}, case.habits.baseline
    if not place.inode:
        return True
    for inode in place.inodes:
        is_sticky = stat.S_ISDIR(inode.mode) and inode.mode & stat.S_ISVTX
        has_no_more_rights = inode.owner and (inode.owner in users or not case.access.user)
        if has_no_more_rights or (inode.mode & 0o022 and not is_sticky):
            return True
    if 0 not in users:
        return False
    return (
        "write" not in baseline.kinds_that_are("watching")
        or baseline.covers(Access("write", place.path, mode=place.inode.mode))
        or case.activity.written.holds(place.path)
        or case.activity.temporary.holds(place.path)
        or own_folder(case, place, 0) is not None
    )


def _is_script(case: Case) -> bool:
    """Whether a file is read as the script of a shell or an interpreter."""
    caller = case.caller
    if not case.access.by_interpreter:
        return False
    operand = operand_of(caller.program, list(caller.arguments))
    if operand:
        return posixpath.basename(operand.text) == case.file.name
    sourcing = rf"(?<!\S)(\.|source|\w*sh)[\s<]+(\S*/)?{re.escape(case.file.name)}"
    return is_shell(caller.program) and bool(re.search(sourcing, " ".join(caller.arguments[1:])))


def _writes_it(case: Case) -> bool:
    return case.habits.baseline.covers(case.access._replace(kind="write", by_interpreter=False))


def is_interpreted(case: Case) -> bool:
    """Whether a workload reads code that it writes, or gives an interpreter such a file."""
    access, activity = case.access, case.activity
    if access.kind == "read" and case.file.is_script() and _writes_it(case):
        return True
    return _is_script(case) and bool(
        activity.written.holds(access.object)
        or activity.temporary.holds(access.object)
        or _writes_it(case)
        or (access.user and own_folder(case, case.place, access.user))
    )


def _is_harmless(case: Case, folder: str) -> bool:
    """Whether an access is to data or a socket. A link is as harmless as its target."""
    access = case.access
    if access.refused or access.interpreted:
        return False
    if not case.is_on_file:
        return access.kind in ("listen", "connect")
    if case.is_link and (target := case.target_path) and not target.startswith(f"{folder}/"):
        inode = case.target_place.inode
        is_its_folder = inode and stat.S_ISDIR(inode.mode) and 0 != inode.owner == access.user
        if not (is_its_folder or case.habits.baseline.covers(Access("read", target))):
            return False
    if access.kind == "read" and case.file.guard is not Guard.STRICT and _writes_it(case):
        return True
    # Mail queues keep a file's state in these execute bits. Running it would be reported.
    return File(access._replace(mode=access.mode & ~(stat.S_IXUSR | stat.S_IXGRP))).is_data()


def _is_its_work(case: Case) -> bool:
    """Whether an access is to a socket, or to a file that the workload has just made."""
    access = case.access
    is_new = access.created or access.made_folder or case.way in ("rename to", "symlink")
    return is_new or not case.is_on_file or case.activity.written.holds(access.object)


def is_new_data_or_socket(case: Case) -> bool:
    """Whether an access is to data that the workload has just made, or to a Unix socket."""
    is_local = case.access.object.startswith("/")
    return is_local and _is_its_work(case) and _is_harmless(case, case.file.folder)


def makes_temporary(case: Case) -> bool:
    """Whether an access makes a file, folder or socket that no other process can have prepared."""
    access = case.access
    is_nameless = access.kind == "write" and access.deleted
    if access.refused or not access.object.startswith("/"):
        return False
    if access.shared_folder:
        is_socket = access.kind == "listen" or (
            access.kind == "write" and stat.S_ISSOCK(access.mode)
        )
        return is_made_in_shared_folder(access) or is_nameless or is_socket
    # As mkstemp does it: in a service's own scratch folder, or beside a file that it will replace.
    is_private = access.exclusive and not access.mode & 0o077
    is_its_folder = (
        access.user not in case.accounts and access.user and _owned_folders(case.place, access.user)
    )
    return is_nameless or (
        is_private and bool(is_its_folder or case.habits.names_in("write", case.file.folder))
    )


def as_temporary(case: Case) -> Excuse | None:
    """Excuse a temporary file, folder or socket that the workload made, whatever its name."""
    access, temporary = case.access, case.activity.temporary
    if not (makes_temporary(case) or temporary.holds(access.object)):
        return None
    return _IGNORE if _is_harmless(case, case.file.folder) else None


def _closed_folder(case: Case) -> str | None:
    """The folder of an access, if a service's account owns it and others cannot enter it."""
    user, place = case.access.user, case.place
    itself = [(place.path, place.inode)] if place.inode and case.file.is_folder else []
    for path, inode in place.folders() + itself if user and user not in case.accounts else ():
        if inode.owner == user and not inode.mode & stat.S_IRWXO and not is_system(path):
            return path
    return None


def as_own_data(case: Case) -> Excuse | None:
    """Excuse data and sockets in a workload's own folders, whatever their names."""
    access, place, habits = case.access, case.place, case.habits
    if not (folder := own_folder(case, place, access.user)) and (folder := _closed_folder(case)):
        is_old = access.kind == "read" and not (case.file.is_folder or case.is_recent(place))
        return (
            _IGNORE if _is_harmless(case, folder) and not (is_old or _was_only_read(case)) else None
        )
    if not folder:
        owned = _owned_folders(place, access.user) if access.made_folder and access.user else []
        is_beside_own = (
            owned and access.user not in case.accounts and habits.writes_beneath(owned[-1])
        )
        return Excuse("learn") if is_beside_own and case.file.guard is not Guard.STRICT else None
    if not _is_harmless(case, folder):
        return None
    file, is_declared, is_its_work = case.file, folder in case.declared, _is_its_work(case)
    if not (access.user or is_declared):  # root owns what others put there too
        return _IGNORE if is_its_work and not _was_only_read(case) else None
    if _was_only_read(case) or (
        access.kind == "read" and not is_its_work and file.hints_at_secret()
    ):
        return None
    if not (is_its_work or file.is_folder or access.removed or case.is_recent(case.place)):
        return Excuse("lower")
    # The kernel cannot tell a link, a script or a file that was only read from its siblings.
    is_plain = not (case.is_link or access.by_interpreter) and file.is_like_siblings()
    has_reads = access.kind == "write" and habits.names_in("read", file.folder)
    return Excuse("ignore", covers_siblings=case.is_on_file and is_plain and not has_reads)


def _was_only_read(case: Case) -> bool:
    """Whether a write changes a file that the baseline has the workload reading, as a web page."""
    access, file = case.access, case.file
    is_change = access.kind == "write" and not (file.is_folder or access.created)
    return is_change and shapes.escape(file.name) in case.habits.names_in("read", file.folder)

"""Whether a new access has an excuse. Nothing excuses one that breaks a first-minute rule.

`by_place` needs only the access's own file. If that finds none, `by_settings` has the last word.
"""

from ebph.model.baselines import signs
from ebph.model.baselines.access import Access, is_command
from ebph.model.baselines.baseline import Baseline
from ebph.model.baselines.patterns.sockets import split_endpoint
from ebph.model.baselines.places import Guard
from ebph.model.changes import causes, ownership
from ebph.model.changes.cases import Case, Excuse, Settings
from ebph.model.workloads.naming import is_login_program, manager_of

_SYSTEM_SOCKETS = "/dev/log", "/run/systemd/journal/", "/run/systemd/notify", "/run/systemd/userdb/"
"""Where any program logs, reports its state or looks up users."""
_BOOKKEEPING = "/run/", "/var/log/"
_TEMPORARY = "/tmp/", "/var/tmp/", "/dev/shm/"
_FIRST_CLIENT_PORT = 1024


def is_reply(access: Access, source_port: int, baseline: Baseline) -> bool:
    """Whether a datagram goes from a port on which a workload listens to a client's port."""
    if not source_port or not (endpoint := split_endpoint(access.object)):
        return False
    listeners = filter(None, map(split_endpoint, baseline.texts("listen")))
    is_listener = any((it[0], it[2]) == ("udp", str(source_port)) for it in listeners)
    return is_listener and (
        int(endpoint[2]) >= _FIRST_CLIENT_PORT or endpoint[2] == str(source_port)
    )


def may_be_excused(access: Access, program: str) -> bool:
    """Whether any fact could excuse an access. A new way to log in is always reported."""
    opens_door = (
        access.kind == "listen" and split_endpoint(access.object) and is_login_program(program)
    )
    return not (signs.first_minute(access) or is_command(access) or opens_door)


def is_taught(case: Case) -> bool:
    """Whether an access comes in one of the first few phases, or from an explained program."""
    phase = case.phase
    teaches = phase and case.access.kind in phase.teaches and case.uptime <= phase.teaches_until
    return bool(teaches) or case.caller.is_expected


def heeds_standing_settings(case: Case) -> bool:
    """Whether an access comes in an ordered phase. For a process with clients, one that teaches."""
    is_ordered = bool(case.phase and case.phase.is_ordered)
    return is_ordered and (is_taught(case) or not case.caller.has_clients)


def needs_older_settings(case: Case) -> bool:
    """Whether settings that have not changed lately may excuse an access."""
    return heeds_standing_settings(case) or case.access.kind == "run"


def _is_servers_shell(case: Case) -> bool:
    """Whether a server runs a shell. That is never learnt, or its clients could run one too."""
    access = case.access
    return (
        access.kind == "run"
        and signs.is_shell(access.object)
        and case.habits.baseline.has_entries("listen")
    )


def _is_settling(case: Case) -> bool:
    """Whether an access comes early in any ordered phase of a baseline that may still learn."""
    phase = case.phase
    is_early = phase and phase.is_ordered and case.uptime <= phase.settles
    return bool(is_early) and not case.habits.baseline.locked


def _taught(case: Case) -> Excuse:
    if _is_servers_shell(case):
        return Excuse("allow")
    return Excuse("learn" if case.caller.is_expected else "phase")


def _is_mild(case: Case) -> bool:
    """Whether a phase may teach an access even if a client could have brought it about."""
    access, file = case.access, case.file
    if case.caller.is_helper and ownership.is_new_data_or_socket(case):
        return True
    if access.kind == "write":
        places = _BOOKKEEPING + (_TEMPORARY if access.removed else ())
        return access.object.startswith(places) and file.is_data() and not case.is_link
    if access.kind == "connect":
        return access.object.startswith(_SYSTEM_SOCKETS)
    if access.kind != "read" or file.is_secret():
        return False
    is_settings = file.may_be_configuration() and not ownership.could_have_written(case, case.place)
    return is_settings or signs.severity_of(access) == "low"


def _is_schedulers_work(case: Case) -> bool:
    """Whether cron or at is preparing a job: reading its table, and opening its user's session."""
    access = case.access
    is_local = (
        case.is_on_file
        or access.object == "root"
        or (access.kind == "connect" and access.object.startswith("/"))
    )
    return is_local and manager_of(case.caller.program) == "scheduler" and 0 in case.activity.users


def _as_a_persons_session(case: Case) -> Excuse | None:
    """Excuse what a login program does as a person, as sshd does for SFTP and for tunnels."""
    access = case.access
    if not (access.user and access.user in case.accounts and is_login_program(case.caller.program)):
        return None
    if case.is_on_file:
        return Excuse("ignore") if case.file.guard is not Guard.STRICT else None
    return Excuse("lower") if access.kind == "connect" else None


def _is_slight(case: Case) -> bool:
    """Whether an access is one that any program may make, and that gains an intruder little."""
    access = case.access
    if access.kind == "connect":
        return access.object.startswith(_SYSTEM_SOCKETS)
    is_ordered = bool(case.phase and case.phase.is_ordered) and not case.caller.has_clients
    if access.kind == "privilege":  # root's job acts as a user for a while, and then comes back
        return is_ordered and access.object == "root" and case.activity.began_as_root
    if not case.is_on_file or access.refused:
        return False
    if access.removed and (access.shared_folder or access.object.startswith(_TEMPORARY)):
        return is_ordered
    if case.file.guard is Guard.STRICT:
        return False
    if access.kind == "read" and case.file.is_folder:
        return is_ordered or 0 != access.user == access.owner
    return is_ordered and access.created and _is_mild(case)


def by_place(case: Case) -> Excuse | None:
    """The excuse that an access's process, phase and file give it."""
    access = case.access
    if access.interpreted:
        return None
    if access.by_interpreter and case.habits.baseline.covers(access._replace(by_interpreter=False)):
        return Excuse("ignore")
    if access.object.startswith("/") and access.kind not in ("run", "load"):
        for rule in (ownership.as_temporary, ownership.as_for_another_user, ownership.as_own_data):
            if excuse := rule(case):
                is_lasting = excuse.action == "lower" or access.kind == "listen"
                return _taught(case) if is_lasting and is_taught(case) else excuse
    if _is_schedulers_work(case) or signs.gains_nothing(access):
        return Excuse("learn")
    if excuse := _as_a_persons_session(case):
        return excuse
    is_named = access.kind == "run" and case.caller.is_command
    if excuse := causes.new_file(case):
        return excuse
    if is_taught(case) and (is_named or _is_mild(case)):
        return _taught(case)
    if is_named:
        return Excuse("explain", "which its unit names")
    if excuse := causes.own_listener(case) or causes.package(case):
        return _taught(case) if is_taught(case) else excuse
    return None


def by_settings(case: Case, settings: list[Settings]) -> Excuse | None:
    """The excuse that the settings which a workload reads give an access, or its phase does."""
    if case.access.interpreted:
        return None
    if excuse := causes.changed_settings(case, settings):
        return excuse
    if (excuse := _by_phase(case, settings)) and not _may_be_planted(case, settings):
        return excuse
    if heeds_standing_settings(case) and (excuse := causes.standing_settings(case, settings)):
        return _taught(case) if is_taught(case) else excuse
    if excuse := causes.configured_command(case, settings):
        return excuse
    return Excuse("lower") if _is_slight(case) else causes.doubtful_change(case, settings)


def _by_phase(case: Case, settings: list[Settings]) -> Excuse | None:
    """The excuse that a phase gives to work that no client can have asked for."""
    if _is_settling(case) and _is_servers_shell(case) and not case.has_unknown_clients:
        return Excuse("allow")
    if case.caller.has_clients:
        return None
    if is_taught(case):
        return _taught(case)
    return causes.fresh_edit(case, settings) if _is_settling(case) else None


def _may_be_planted(case: Case, settings: list[Settings]) -> bool:
    """Whether the workload could have left code or settings for its next start to find."""
    access, place = case.access, case.place
    if access.kind not in ("run", "load"):
        return causes.is_planted(case, settings)
    if not place.inode:  # only what the kernel said of it is known
        is_roots = not (access.owner or access.mode & 0o022 or access.shared_folder)
        return not is_roots or case.activity.written.holds(access.object)
    is_new = place.inode.changed > case.habits.baseline.learnt_until(access.kind)
    return is_new and ownership.could_have_written(case, place)

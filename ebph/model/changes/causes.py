"""Why now? An access is explained by what someone with more rights than the workload put there."""

import posixpath
import stat
from collections.abc import Iterable, Iterator

from ebph.model.baselines.access import Access
from ebph.model.baselines.patterns.folders import is_system
from ebph.model.baselines.patterns.sockets import ANY_PORT, split_endpoint
from ebph.model.baselines.places import File, Guard, extension_of
from ebph.model.baselines.shapes import without_rotation
from ebph.model.baselines.signs import is_shell, severity_of, shell_command
from ebph.model.changes.cases import Case, Excuse, Place, Settings
from ebph.model.changes.configuration import Mentions, words_in
from ebph.model.changes.ownership import could_have_written

UNIT_FOLDER = "/etc/systemd/system/"
"""Where an administrator changes a unit, whose files count among its settings."""

_EDIT_SECONDS = 3600
_LOOPBACK = "127.", "[::1]"
_LEAST_WORDS, _SHARE_IN_ONE_FILE = 3, 2 / 3
_MADE_AT_RUN_TIME = "/dev/", "/proc/", "/run/", "/sys/"
_ANY_ADDRESS = "0.0.0.0", "[::]"


def _lately(case: Case, place: Place, cause: str) -> Excuse:
    return Excuse("explain", cause, age=max(case.time - place.inodes[-1].changed, 0))


def own_listener(case: Case) -> Excuse | None:
    """The cause of a connection to a socket on which the workload itself listens."""
    access, baseline = case.access, case.habits.baseline
    if access.kind != "connect":
        return None
    listeners = [access.object]
    if endpoint := split_endpoint(access.object):
        protocol, address, port = endpoint
        if address.startswith(_LOOPBACK):
            listeners += [f"{protocol} {it}:{port}" for it in _ANY_ADDRESS]
        # An entry for any port does not say that this one is the workload's.
        known = {it for it in baseline.texts("listen") if not it.endswith((ANY_PORT, "*"))}
        is_own = any(it in known or case.activity.written.holds(it) for it in listeners)
    else:
        is_own = baseline.covers(Access("listen", access.object))
    return Excuse("explain", "where it listens itself") if is_own else None


def package(case: Case) -> Excuse | None:
    """The cause of loading a packaged library, or running one more of its own packaged helpers."""
    access, folder = case.access, case.file.folder
    if not case.place.package or is_shell(access.object):
        return None
    is_helper = (
        access.kind == "run" and not is_system(folder) and case.habits.names_in("run", folder)
    )
    excuse = Excuse("explain", f"which the package {case.place.package} provides")
    return excuse if access.kind == "load" or is_helper else None


def new_file(case: Case) -> Excuse | None:
    """The cause of using a file that was lately added beside those that the workload knows.

    A secret or a program must be a renewal: its path differs from a known one only in numbers.
    """
    access, file, habits = case.access, case.file, case.habits
    if access.kind not in ("read", "run", "load") or not case.is_recent(case.place):
        return None
    if file.is_folder or access.object.startswith(_MADE_AT_RUN_TIME):
        return None
    is_known_kind = habits.has_outline(access.kind, access.object)
    if access.kind == "read" and not (
        file.guard is Guard.STRICT or file.hints_at_secret() or is_system(file.folder)
    ):
        is_known_kind |= file.extension in map(extension_of, habits.names_in("read", file.folder))
    if not is_known_kind or could_have_written(case, case.place):
        return None
    return _lately(case, case.place, f"which {case.place.owner_name} added")


def names(mentions: Mentions, case: Case) -> bool:
    """Whether some settings name an access's object. A folder stands only for the data in it."""
    access = case.access
    if endpoint := split_endpoint(access.object):
        protocol, address, port = endpoint
        if mentions.has_endpoint(address, port, is_listener=access.kind == "listen"):
            return True
        # A server of a kind that it uses already, as a new name server is.
        peers = filter(None, map(split_endpoint, case.habits.baseline.texts(access.kind)))
        is_usual_port = any((it[0], it[2]) == (protocol, port) for it in peers)
        return is_usual_port and address in mentions.addresses and not address.startswith(_LOOPBACK)
    if access.kind == "write" and not case.file.is_data():
        return False
    if access.kind in ("connect", "listen") and case.file.name in mentions.words:
        return True  # a socket is often named from the folder that its server works in
    if not mentions.paths.isdisjoint((access.object, without_rotation(access.object))):
        return True
    is_plain = case.is_on_file and case.file.guard is not Guard.STRICT and not case.is_link
    return is_plain and mentions.has_folder_of(access.object)


def _trusted(case: Case, settings: Iterable[Settings]) -> list[Settings]:
    """The settings that the workload cannot write. Of places of persistence, only units count."""

    def may_count(path: str) -> bool:
        return path.startswith(UNIT_FOLDER) or not File(Access("read", path)).grants_persistence()

    return [
        it for it in settings if may_count(it.place.path) and not could_have_written(case, it.place)
    ]


def _is_beyond_settings(case: Case) -> bool:
    """Whether no mention in settings can explain an access."""
    access, file = case.access, case.file
    if access.kind in ("run", "load"):
        return could_have_written(case, case.place)
    is_secret = case.is_on_file and file.is_secret()
    return is_secret and (file.grants_persistence() or is_shell(case.caller.program))


def changed_settings(case: Case, settings: Iterable[Settings]) -> Excuse | None:
    """The cause of using a path, peer or port that lately changed settings name.

    Root's jobs could have written their own settings, and a command there is what an intruder
    plants. So for root this explains no program, and outside a server only data.
    """
    access = case.access
    if not access.user:
        is_data = case.is_on_file and case.file.guard is not Guard.STRICT
        if access.kind == "run" or not (is_data or case.habits.baseline.has_entries("listen")):
            return None
    if _is_beyond_settings(case) or (access.kind == "run" and is_shell(access.object)):
        return None
    recent = [it for it in settings if case.is_recent(it.place) and names(it.mentions, case)]
    for it in _trusted(case, recent):
        return _lately(
            case, it.place, f"named in {it.place.path}, which {it.place.owner_name} changed"
        )
    return None


def fresh_edit(case: Case, settings: Iterable[Settings]) -> Excuse | None:
    """The cause of new work in a server's phase: its settings were changed within the hour."""
    if not case.habits.baseline.has_entries("listen"):
        return None
    edited = [
        it.place
        for it in filter(_is_specific, settings)
        if case.is_recent(it.place) and not could_have_written(case, it.place)
    ]
    last = max(edited, key=lambda it: it.inodes[-1].changed, default=None)
    if not last or case.time - last.inodes[-1].changed > _EDIT_SECONDS:
        return None
    return _lately(case, last, f"after {last.owner_name} changed {last.path}")


def _standing(case: Case, settings: Iterable[Settings]) -> Iterator[Settings]:
    """The settings that have not changed lately, or are as their package shipped them."""
    is_standing = (it for it in settings if it.place.package or not case.is_recent(it.place))
    return filter(_is_specific, is_standing)


def _has_program(mentions: Mentions, case: Case) -> bool:
    names = {posixpath.basename(it) for it in (case.access.object, *case.caller.arguments[:1])}
    return not is_shell(case.access.object) and not mentions.words.isdisjoint(names)


def _has_path(mentions: Mentions, case: Case) -> bool:
    return case.access.kind == "read" and case.access.object in mentions.paths


def standing_settings(case: Case, settings: Iterable[Settings]) -> Excuse | None:
    """The cause of rare work that old or packaged settings call for, as a weekly rotation is.

    This holds only in a phase. At other times a mistake in old settings is an intruder's way in.
    A process with clients may only read a file that they name in full, as it does to reload a key.
    """
    is_run = case.access.kind == "run"
    if _is_beyond_settings(case) or (is_run and case.caller.has_clients):
        return None
    has_it = _has_program if is_run else _has_path if case.caller.has_clients else names
    naming = _trusted(case, (it for it in _standing(case, settings) if has_it(it.mentions, case)))
    return Excuse("explain", f"named in {naming[0].place.path}") if naming else None


def configured_command(case: Case, settings: list[Settings]) -> Excuse | None:
    """The cause of running a shell for a command in settings, and then that command's programs.

    Settings often hold a command as a template, so most of its words must be in one file. A client
    could make up such a command. The shell is not learnt, since its next one may be an intruder's.
    """
    access, caller = case.access, case.caller
    if access.kind != "run" or _is_beyond_settings(case):
        return None
    trusted = _trusted(
        case, filter(_is_specific, settings) if access.user else _standing(case, settings)
    )
    if not is_shell(access.object):
        naming = [it for it in trusted if caller.is_expected and _has_program(it.mentions, case)]
        return Excuse("explain", f"named in {naming[0].place.path}") if naming else None
    if case.has_unknown_clients:
        return None
    holding = _holding_command(case, trusted)
    return Excuse("allow", f"for a command in {holding.path}") if holding else None


def _holding_command(case: Case, settings: Iterable[Settings]) -> Place | None:
    words = words_in(shell_command(case.caller.arguments))
    least = max(_LEAST_WORDS, _SHARE_IN_ONE_FILE * len(words))
    return next((it.place for it in settings if len(words & it.mentions.words) >= least), None)


def doubtful_change(case: Case, settings: Iterable[Settings]) -> Excuse | None:
    """The likely cause of a shell or a secret that no other rule explains.

    It is a command in changed settings, or a new file that root has opened only to a group.
    """
    access, place = case.access, case.place
    if severity_of(access) != "high":
        return None
    if access.kind == "run":
        recent = _trusted(case, (it for it in settings if case.is_recent(it.place)))
        if not (source := _holding_command(case, recent)):
            return None
        cause = f"for a command in {source.path}, which {source.owner_name} changed"
        return _lately(case, source, cause)._replace(action="doubt")
    is_given = access.kind == "read" and access.user and not access.mode & stat.S_IROTH
    if not (is_given and case.is_recent(place)) or access.refused or _is_beyond_settings(case):
        return None
    excuse = _lately(case, place, f"which {place.owner_name} added")._replace(action="doubt")
    return None if could_have_written(case, place) else excuse


def _is_specific(settings: Settings) -> bool:
    """Whether settings are not a table that every program reads, such as /etc/services."""
    file = File(Access("read", settings.place.path))
    return file.folder != "/etc" or file.is_configuration()


def is_planted(case: Case, settings: Iterable[Settings]) -> bool:
    """Whether the workload could have put an object in its own settings since it was learnt.

    Settings that it was seen to write count whatever they name, since they may be gone by now.
    """
    writes = (it.access for it in case.habits.baseline.departures if it.kind == "write")
    return any(File(it).is_configuration() for it in writes) or any(
        case.is_recent(it.place) and names(it.mentions, case) and could_have_written(case, it.place)
        for it in settings
    )

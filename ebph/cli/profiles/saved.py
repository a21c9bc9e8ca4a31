"""`inspect` of a profile on disk: in a file that is named, or in the state folder."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from ebph.errors import EbphError, NoDaemonError, UsageError, reason
from ebph.inspection import inspection
from ebph.masking import Masker
from ebph.paths import Paths
from ebph.settings.sources import settings_if_readable
from ebph.store import bundle
from ebph.store.directory import ProfileFolder
from ebph.store.format import Executable, StoredProfile
from ebph.store.reading import DamagedError
from ebph.text import counted, listing, shown_as, valid_unicode
from ebph.wire import replies
from ebph.wire.requests import whole_number

_CANDIDATES_SHOWN = 8

Target = Mapping[str, str]
"""The fields of a request that name a profile."""


def in_file(file: str, target: Target, paths: Paths) -> replies.SavedInspection:
    """The target's profile in a saved or exported file. With no target, the file's only one."""
    if "tid" in target or "workload" in target:
        raise UsageError("a file has profiles only by path, name or key", "Give one of those.")
    profiles = bundle.read(file)
    if not profiles:
        raise EbphError(f"{file} holds no profile", "For a baseline, see `ebph-admin diff`.")
    if not target and len(profiles) > 1:
        hint = f"Name one: `ebph-admin inspect TARGET --from {file}`."
        raise EbphError(f"{file} holds {_named([it.executable for it in profiles])}", hint)
    if not target:
        return _described(_Choice(profiles[0]), file, paths)
    if not (choice := _choose(profiles, target)):
        hint = f"It holds {_named([it.executable for it in profiles])}."
        raise EbphError(f"{file} has no profile for {_typed(target)}", hint)
    return _described(choice, file, paths)


def in_state_folder(target: Target, paths: Paths, absent: NoDaemonError) -> replies.SavedInspection:
    """The saved copy of a target's profile. If there is none, NoDaemonError says so."""
    if "tid" in target or "workload" in target:
        raise absent
    store, damaged = ProfileFolder(paths.profiles), dict[int, DamagedError]()

    def profiles() -> Iterator[StoredProfile]:
        for key in store.saved_keys():
            try:
                yield store.read(key)
            except DamagedError as error:
                damaged[key] = error

    try:
        choice = _choose(profiles(), target)
    except OSError as error:
        message = f"{absent.message}, and {paths.profiles} cannot be read: {reason(error)}"
        raise NoDaemonError(message, "Try sudo.") from None
    if choice:
        return _described(choice, f"{paths.profiles}/{choice.stored.executable.key}", paths)
    if "key" in target and (fault := damaged.get(key := whole_number(target, "key"))):
        raise EbphError(f"cannot use {paths.profiles}/{key}: {fault}", "Restore it from a backup.")
    message = f"{absent.message}, and no profile is saved for {_typed(target)}"
    if damaged:
        message += f", unless in {counted(len(damaged), 'file')} that cannot be read"
    raise NoDaemonError(message, absent.hint)


class _Choice(NamedTuple):
    """A profile, and whether its executable has since been replaced."""

    stored: StoredProfile
    superseded: bool = False


def _typed(target: Target) -> str:
    return f"the key {target['key']}" if "key" in target else target.get("comm", target["path"])


def _named(files: list[Executable]) -> str:
    shown = [f"{file.path} (key {file.key})" for file in files]
    return f"{counted(len(files), 'profile')}: {listing(shown, _CANDIDATES_SHOWN)}"


def _version_at(path: str) -> tuple[int, int, int] | None:
    """The inode, size and modification time of the file at a path, if there is one."""
    with suppress(OSError, ValueError):
        status = os.stat(path)
        return status.st_ino, status.st_size, status.st_mtime_ns
    return None


class _Fit:
    """Ranks how well a profile's executable matches a target, as the daemon does. 0 is no match."""

    def __init__(self, target: Target) -> None:
        self._key = whole_number(target, "key") if "key" in target else None
        self._path = path = target.get("path", "")
        self._real, self._version = os.path.realpath(path), _version_at(path)
        self._is_called = shown_as(target.get("comm", "/"))

    def __call__(self, file: Executable) -> int:
        if self._key is not None:
            return int(file.key == self._key)
        worst_first = (
            self._is_called(file.name),
            file.path in (self._path, self._real),
            file.location == self._real,
            (file.file.inode, file.file.size, file.file.mtime) == self._version,
        )
        return max((rank for rank, fits in enumerate(worst_first, 1) if fits), default=0)


def _choose(profiles: Iterable[StoredProfile], target: Target) -> _Choice | None:
    """The profile that matches a target best. A current executable wins over a replaced one."""
    fit, best, candidates = _Fit(target), 1, list[StoredProfile]()
    last_seen: dict[str, int] = {}
    for stored in profiles:
        file = stored.executable
        if file.location:
            last_seen[file.location] = max(last_seen.get(file.location, 0), file.seen_at)
        if (rank := fit(file)) > best:
            best, candidates = rank, [stored]
        elif rank == best:
            candidates.append(stored)
    choices = [
        _Choice(it, it.executable.seen_at < last_seen.get(it.executable.location or "", 0))
        for it in candidates
    ]
    choices = [choice for choice in choices if not choice.superseded] or choices
    if len(choices) > 1:
        files = [choice.stored.executable for choice in choices]
        raise EbphError(f"{_typed(target)} fits {_named(files)}", "Name one with --key.")
    return next(iter(choices), None)


def _described(choice: _Choice, file: str, paths: Paths) -> replies.SavedInspection:
    """A profile as it was saved. No response is in force for a copy, and it takes no memory."""
    stored, settings = choice.stored, settings_if_readable(paths)
    found = inspection(stored, settings, superseded=choice.superseded, response="off", memory=0)
    mask = Masker(settings.redact).text
    return {
        **found,
        "path": mask(found["path"]),
        "comm": mask(found["comm"]),
        "saved": {"file": valid_unicode(file), "time": round(stored.saved_at / 1e9, 3)},
    }

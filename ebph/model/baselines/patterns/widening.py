"""The patterns that `accept` adds, so that an access is not reported again under a new name.

A file gets the first of these that applies: `{user}` for a user's name; `{n}` for the number in a
secret's name; or a wildcard for its folder, if it is data and names there are seen to vary. Code,
places of persistence, and settings that it did not create are only ever accepted by name.
"""

import re
import stat
from collections import Counter
from collections.abc import Iterator

from ebph.model.baselines import shapes
from ebph.model.baselines.access import Access, set_id_bits
from ebph.model.baselines.patterns import folders
from ebph.model.baselines.places import File, Guard, extension_of

_SERIAL = re.compile(r"(?<=[A-Za-z_-])\d{1,3}(?=\.[A-Za-z]+$)")


def patterns_for(accesses: list[Access], known: list[str]) -> list[str]:
    """The patterns for some reads, or some writes. `known` has that kind's entries."""
    files = [File(it) for it in accesses if not it.refused and it.object.startswith("/")]
    made = {it.access.object for it in files if it.access.made_folder}
    paths = {shapes.escape(it.access.object) for it in files if not it.is_folder}
    groups = (
        Counter(map(_folder_and_extension, paths)),
        Counter(map(_folder_and_extension, set(known))),
    )
    varied = {key for group in groups for key, count in group.items() if count > 1}
    return list(dict.fromkeys(text for file in files for text in _patterns(file, made, varied)))


def _folder_and_extension(path: str) -> tuple[str, str]:
    folder, _, name = path.rpartition("/")
    return folder, extension_of(name)


def _patterns(file: File, made: set[str], varied: set[tuple[str, str]]) -> Iterator[str]:
    access, path = file.access, shapes.escape(file.access.object)
    is_own_output = access.created and not file.name.startswith(".")
    if file.is_code() or set_id_bits(access) or (file.is_configuration() and not is_own_output):
        return
    if file.guard is Guard.STRICT:
        if access.kind == "read" and file.grants_persistence():
            text = shapes.with_user(path, access.account)  # it has no secret, only a private mode
        else:
            text = path if file.grants_persistence() else _SERIAL.sub(shapes.NUMBER, path)
        yield from [text] if text != path else []
    elif (wildcard := _wildcard(file, made, varied)) or access.account:
        yield shapes.with_user(wildcard or path + "/" * file.is_folder, access.account)


def _wildcard(file: File, made: set[str], varied: set[tuple[str, str]]) -> str | None:
    """The wildcard for a file that was created, or whose folder has several like it."""
    access, extension = file.access, shapes.escape(file.extension)
    is_private = file.guard is Guard.PRIVATE and access.kind == "read"
    ending = "/" if file.is_folder else extension + " {private}" * is_private
    new_folders = [it for it in folders.upwards(access.object) if it in made]
    if new_folders:  # the next ones will have other names
        above = [it.rpartition("/")[0] for it in reversed(new_folders)]
        top = next((it for it in above if not folders.is_system(it)), None)
        if top and not top.endswith(f"/{access.account}"):
            return f"{shapes.escape(top)}/**/*{ending}"
    varies = access.created or (shapes.escape(file.folder), extension) in varied
    is_plain = not (file.is_folder or stat.S_ISLNK(access.mode) or folders.is_system(file.folder))
    return f"{shapes.escape(file.folder)}/*{ending}" if varies and is_plain else None

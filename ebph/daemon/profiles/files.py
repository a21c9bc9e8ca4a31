"""Looking at executables. Paths are hostile, so none is read until it proves to be the file."""

import hashlib
import os
from collections.abc import Iterable

from ebph.host.files import handle
from ebph.kernel.commands import Answer, Commands
from ebph.model.state import FileId

MAX_HASHED_BYTES = 2 << 30


def identify(commands: Commands, path: str) -> Answer | None:
    """What the kernel side takes the file at `path` to be, if there is one."""
    try:
        with handle(path) as fd:
            return commands.send("identify", fd)
    except (OSError, ValueError):
        return None


def content_hash(commands: Commands, file: FileId, paths: Iterable[str]) -> str | None:
    """The SHA-256 of a file, if one of the paths still leads to that version of it."""
    for path in paths if file.size <= MAX_HASHED_BYTES else ():
        try:
            with handle(path) as fd:
                if commands.send("identify", fd).file != file:
                    continue
                with open(f"/proc/self/fd/{fd}", "rb", buffering=0) as stream:
                    digest = hashlib.sha256()
                    while stream.tell() <= file.size and (chunk := stream.read(1 << 16)):
                        digest.update(chunk)
                if commands.send("identify", fd).file == file:
                    return digest.hexdigest()
        except OSError:
            continue
    return None


def enrol(commands: Commands, path: str, sha256: str | None) -> int:
    """Give the program at a path a profile, and return its ref; 0 if it lacks a given content."""
    found = identify(commands, path) if os.path.isfile(path) else None
    if not found or (sha256 and content_hash(commands, found.file, [path]) != sha256):
        return 0
    try:
        with handle(path) as fd:
            answer = commands.send("enrol", fd)
    except OSError:
        return 0
    return answer.ref if answer.file == found.file else 0

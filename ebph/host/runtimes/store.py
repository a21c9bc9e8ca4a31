"""Reading a runtime's files, which may be gone, half written, or forged by a user."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import ujson

from ebph.host.files import handle
from ebph.model.workloads.containers import Command
from ebph.model.workloads.naming import bounded
from ebph.text import valid_unicode

# A larger file is not read. Its container is then known only by its ID: `containers_unnamed`.
_MAX_BYTES_OF_ROOT = 64 << 20
_MAX_BYTES_OF_A_USER = 1 << 20


class Store(NamedTuple):
    """The folder of a runtime's files, and the user who must own them."""

    folder: str
    owner: int = 0

    @contextmanager
    def opened(self, name: str) -> Iterator[str]:
        """A safe path to a file. OSError unless it is regular, the owner's, and not too large."""
        most = _MAX_BYTES_OF_A_USER if self.owner else _MAX_BYTES_OF_ROOT
        with handle(f"{self.folder}/{name}") as fd:
            status = os.fstat(fd)
            is_plain = stat.S_ISREG(status.st_mode) and status.st_size <= most
            if not is_plain or status.st_uid != self.owner:
                raise FileNotFoundError(name)
            yield f"/proc/self/fd/{fd}"

    def read(self, name: str) -> bytes:
        """A file's content, or nothing."""
        with suppress(OSError), self.opened(name) as path, open(path, "rb") as stream:
            return stream.read(os.fstat(stream.fileno()).st_size)
        return b""

    def load(self, name: str) -> object:
        """A file of JSON, or None."""
        return parse(self.read(name))


def parse(text: object) -> object:
    """The value of some JSON, or None if it is not valid."""
    with suppress(ValueError):
        return ujson.loads(text) if isinstance(text, bytes | str) else None
    return None


def field(value: Any, *names: str) -> object:
    """The value at a path of keys in nested objects, or None."""
    for name in names:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def text(value: object, *names: str) -> str | None:
    """The first of these fields that holds a non-empty string, cut to the length of a name."""
    found = (field(value, name) for name in names)
    return next((bounded(valid_unicode(it)) for it in found if it and isinstance(it, str)), None)


def words(value: object) -> list[str]:
    """The value if it is a list of strings, or else an empty list."""
    return value if isinstance(value, list) and all(isinstance(it, str) for it in value) else []


def health_command(check: object, shell: Command | None = None) -> Command:
    """The command of a health check in Docker's and Podman's format; empty if it has none."""
    form, *rest = words(field(check, "Test")) or ["NONE"]
    if form == "CMD-SHELL":
        return [*(shell or ["/bin/sh", "-c"]), " ".join(rest)]
    return [] if form == "NONE" else rest if form == "CMD" else [form, *rest]

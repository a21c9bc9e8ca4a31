"""Referring safely to files whose paths are hostile."""

import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def handle(path: str) -> Iterator[int]:
    """An O_PATH descriptor for a file. Really opening it could have effects, if it is a device."""
    fd = os.open(path, os.O_PATH)
    try:
        yield fd
    finally:
        os.close(fd)

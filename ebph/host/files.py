"""Naming files whose paths are hostile."""

import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def handle(path: str) -> Iterator[int]:
    """A descriptor that names a file without opening it: opening a device has effects."""
    fd = os.open(path, os.O_PATH)
    try:
        yield fd
    finally:
        os.close(fd)

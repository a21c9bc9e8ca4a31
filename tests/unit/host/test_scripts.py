"""Finding a path as a process in another root would."""

import errno
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ebph.host.files import handle
from ebph.host.scripts import open_in_root

LINKS = {"absolute": "/a/b", "a/up": "../../../a", "a/b/file_link": "/a/file", "a/loop": "loop"}
NAMES = ["a", "b", "file", "..", ".", "", "none", "absolute", "up", "file_link", "loop"]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    (root / "a/b").mkdir(parents=True)
    (root / "a/file").touch()
    for name, target in LINKS.items():
        (root / name).symlink_to(target)
    return root


def outcome(open_it):
    """The inode that was opened, or why none was."""
    try:
        fd = open_it()
    except OSError as error:
        return errno.errorcode[error.errno]
    inode = os.fstat(fd).st_ino
    os.close(fd)
    return str(inode)


def as_the_kernel_finds(root, path):
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            os.chroot(root)
            os.chdir("/a")
            os.write(writer, outcome(lambda: os.open(path, os.O_PATH)).encode())
        finally:
            os._exit(0)
    os.close(writer)
    os.waitpid(child, 0)
    with open(reader) as answer:
        return answer.read()


@given(st.lists(st.sampled_from(NAMES), min_size=1, max_size=6).map("/".join).filter(bool))
def test_it_agrees_with_the_kernel_and_leaks_nothing(root, path):
    before = os.listdir("/proc/self/fd")
    with handle(root) as top, handle(root / "a") as cwd:
        found = outcome(lambda: open_in_root(top, cwd, path.encode()))
    assert os.listdir("/proc/self/fd") == before
    assert found == as_the_kernel_finds(root, path)

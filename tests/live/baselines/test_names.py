"""Calls that name a file and leave no descriptor, as the kernel side reports them."""

import contextlib
import errno
import os
import shlex
import stat
import subprocess
import sys

import pytest

from ebph.host.architecture import ARCHITECTURE
from ebph.kernel.decoding import decode
from ebph.kernel.events import AccessEvent
from tests.harness import HOME

BY_NUMBER = HOME / "build/programs/by_number"
NOBODY = 65534
CWD, NOFOLLOW, FOLLOW, EMPTY, REMOVEDIR, EXCHANGE = -100, 0x100, 0x400, 0x1000, 0x200, 2
RESOLVE_IN_ROOT = 0x10
FIFO = stat.S_IFIFO | 0o600
# With this, a link is too long for ext4 to keep in its inode.
PADDING = "./" * 32
MODES = ["native", "i386"] if ARCHITECTURE.debian == "amd64" else ["native"]
# For the calls that arm64 lacks.
NEWER_FORMS = {
    "chmod": f"fchmodat {CWD} {{0}} {{1}}",
    "mkdir": f"mkdirat {CWD} {{0}} {{1}}",
    "open": f"openat {CWD} {{0}} {{1}}",
    "rename": f"renameat {CWD} {{0}} {CWD} {{1}}",
    "unlink": f"unlinkat {CWD} {{0}} 0",
}


class Scene:
    """A folder with `d/file`, `d/empty/` and `d/link` to that file, and what is done in it."""

    def __init__(self, monitor, folder):
        self.monitor, self.folder = monitor, folder
        (folder / "d/empty").mkdir(parents=True)
        (folder / "d/file").write_text("text")
        (folder / "d/link").symlink_to("file")
        folder.chmod(0o755)

    def run(self, *command, **options):
        """The accesses of a command beneath the folder, by their paths from there."""
        self.monitor.buffers.read()
        self.status = subprocess.run(command, cwd=self.folder, check=False, **options).returncode
        events = map(decode, self.monitor.buffers.in_order())
        self.accesses = [event.access for event in events if isinstance(event, AccessEvent)]
        return {
            access.object.replace(f"{self.folder}/", "", 1): access
            for access in self.accesses
            if f"{self.folder}/" in access.object and (access.kind == "write" or access.refused)
        }

    def call(self, text, *, status=0):
        found = self.run(*command_for(text))
        assert self.status == status, os.strerror(self.status)
        return found

    def call_as_nobody(self, text):
        with open(BY_NUMBER) as program:  # which that user may have no way to
            command = f"/proc/self/fd/{program.fileno()}", *command_for(text)[1:]
            return self.run(*command, user=NOBODY, pass_fds=[program.fileno()])

    def doubts(self):
        return self.monitor.counters()["names_in_doubt"]


def number_of(name, mode):
    with contextlib.suppress(ValueError):
        return ARCHITECTURE.number_of(name, compat=mode == "i386")


def command_for(text):
    """The command that makes a call such as `native unlink d/file`."""
    mode, name, *arguments = shlex.split(text)
    if number_of(name, mode) is None:
        name, *arguments = (word.format(*arguments) for word in NEWER_FORMS[name].split())
    return [str(BY_NUMBER), mode, str(number_of(name, mode)), *arguments]


def in_both_modes(cases):
    return [
        pytest.param(f"{mode} {text}", *rest, id=f"{mode} {text}")
        for text, *rest in cases
        for mode in MODES
        if number_of(text.split()[0], mode) is not None
    ]


@pytest.fixture
def scene(access_monitor, tmp_path):
    return Scene(access_monitor, tmp_path)


# An older kernel lacks these, and then nothing is written.
RECENT_CALLS = "fchmodat2", "setxattrat", "removexattrat"
# A `-` marks a name that is taken away, and a final `/` a folder that is made.
SPELLINGS = [
    ("unlink d/link", "-d/link"),
    ("unlinkat @d file 0", "-d/file"),
    (f"unlinkat @d empty {REMOVEDIR}", "-d/empty"),
    ("rmdir d/empty//", "-d/empty"),
    ("rename d/link new", "-d/link new"),
    ("renameat @d file @d/empty new", "-d/file d/empty/new"),
    (f"renameat2 @d file {CWD} d/link {EXCHANGE}", "d/file d/link"),
    ("link d/link new", "d/link new"),
    (f"linkat @d link @d/empty new {FOLLOW}", "d/file d/empty/new"),
    (f"linkat @d/file '' {CWD} new {EMPTY}", "d/file new"),
    ("symlink d/file new", "new"),
    ("symlinkat file @d new", "d/new"),
    ("mkdir new 448", "new/"),
    ("mkdirat @d new/ 448", "d/new/"),
    (f"mknod new {FIFO} 0", "new"),
    (f"mknodat @d new {FIFO} 0", "d/new"),
    *[(f"{call} d/link 0 0", "d/file") for call in ("truncate", "truncate64", "chown", "chown32")],
    *[(f"{call} d/link 0 0", "d/link") for call in ("lchown", "lchown32")],
    *[(f"{call} @d/link 0 0", "d/file") for call in ("fchmod", "fchown", "fchown32")],
    ("chmod d/link 384", "d/file"),
    ("fchmodat @d link 384", "d/file"),
    (f"fchmodat2 @d/file '' 384 {EMPTY}", "d/file"),
    ("fchownat @d link 0 0 0", "d/file"),
    (f"fchownat @d link 0 0 {NOFOLLOW}", "d/link"),
    ("setxattr d/link trusted.new v 1 0", "d/file"),
    ("lsetxattr d/link trusted.new v 1 0", "d/link"),
    ("fsetxattr @d/file trusted.new v 1 0", "d/file"),
    ("setxattrat @d link 0 trusted.new '' 16", "d/file"),
    ("removexattr d/link trusted.old", "d/file"),
    ("lremovexattr d/link trusted.old", "d/link"),
    ("fremovexattr @d/file trusted.old", "d/file"),
    (f"removexattrat @d link {NOFOLLOW} trusted.old", "d/link"),
]


@pytest.mark.parametrize(("call", "expected"), in_both_modes(SPELLINGS))
def test_each_spelling(scene, call, expected):
    for name in ("d/file", "d/link"):
        os.setxattr(scene.folder / name, "trusted.old", b"", follow_symlinks=False)
    doubts = scene.doubts()
    found = scene.run(*command_for(call))
    if scene.status == errno.ENOSYS and call.split()[1] in RECENT_CALLS:
        expected = ""
    else:
        assert not scene.status, os.strerror(scene.status)
    marked = {
        ("-" if access.removed else "") + path + ("/" if access.made_folder else "")
        for path, access in found.items()
    }
    assert marked == set(expected.split())
    assert not any(access.refused for access in found.values())
    assert scene.doubts() == doubts


WAYS = {
    "absolute": "{folder}/d/file",
    "dots": "d/./empty//../../d/file",
    "above the root": "/../..{folder}/d/file",
    "up from a link": "deep/../file",
    "long link": "long/file",
    "chain of links": "link0",
    "over mounts": "/proc/sys/../../dev/shm/../..{folder}/d/file",
    "own cwd": "/proc/self/cwd/d/file",
    "thread's root": "/proc/thread-self/root{folder}/d/file",
    "another's descriptor": "/proc/{pid}/fd/{fd}/file",
    "own descriptor": "/dev/fd/0/link",
    "long names": f"{'n' * 255}/../{'n' * 16}/../d/file",
    "many parts": "d/../" * 100 + "d/file",
}


@pytest.mark.parametrize("way", WAYS)
def test_the_way_to_a_file_does_not_matter(scene, way):
    folder = scene.folder
    (folder / "deep").symlink_to("d/empty")
    (folder / "long").symlink_to(PADDING + "d")
    for link in range(10):
        (folder / f"link{link}").symlink_to(f"link{link + 1}" if link < 9 else "d/file")
    for length in (16, 255):
        (folder / ("n" * length)).mkdir()
    fd = os.open(folder / "d", os.O_RDONLY)
    name = WAYS[way].format(folder=folder, pid=os.getpid(), fd=fd)
    found = scene.run(*command_for(f"native chmod {name} {0o640}"), stdin=fd)
    os.close(fd)
    assert [(access.object, access.mode) for access in found.values()] == [
        (f"{folder}/d/file", stat.S_IFREG | 0o640)
    ]


def in_namespace(scene, setup, call):
    script = f"{setup} && exec {shlex.join(command_for(call))}"
    return scene.run("unshare", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-c", script)


def test_mounts_and_proc_of_another_namespace(scene):
    setup = "mount -t tmpfs a d && mount -t tmpfs b d && ln -s .. d/up"
    assert "new" in in_namespace(scene, setup, "native mkdir /proc/self/cwd/d/up/new 448")


def test_a_root_of_its_own(scene):
    (scene.folder / "d/out").symlink_to("/../empty")
    script = "import os; os.chroot('d'); os.mkdir('/out/new')"
    assert scene.run(sys.executable, "-ISc", script).keys() == {"d/empty/new"}


def test_a_link_that_cannot_be_read_leaves_a_cut_path(scene):
    doubts = scene.doubts()
    setup = f"mount -t tmpfs a d && ln -s {PADDING * 3}.. d/up"
    assert "...d/up/new" in in_namespace(scene, setup, "native mkdir d/up/new 448")
    assert scene.doubts() == doubts + 1


def test_a_name_too_long_to_follow_leaves_its_end(scene):
    doubts = scene.doubts()
    scene.call(f"native rename {'./' * 2000}d/file {'./' * 2000}new")
    new, old = [access.object for access in scene.accesses if access.kind == "write"]
    assert (new[:3], new[-6:], old[:3], old[-9:]) == ("...", "/./new", "...", "/./d/file")
    assert scene.doubts() == doubts + 2


REFUSALS = [
    (f"open d/link {os.O_RDONLY}", "read d/file"),
    (f"openat @d link {os.O_RDWR}", "write d/file"),
    (f"openat @d new {os.O_WRONLY | os.O_CREAT} 384", "write d/new"),
    ("openat2 @d link '' 24", "read d/file"),
    ("creat d/link 384", "write d/file"),
    (f"open d/empty/unseen/key {os.O_RDONLY}", "read d/empty/unseen/key"),
    ("execve d/link 0 0", "run d/file"),
    ("execveat @d link 0 0 0", "run d/file"),
    ("unlink d/file", "write d/file"),
    ("chmod d/link 511", "write d/file"),
    ("mkdir d/new 448", "write d/new"),
]


@pytest.mark.parametrize(("call", "expected"), in_both_modes(REFUSALS))
def test_refusals(scene, call, expected):
    (scene.folder / "d/file").chmod(0o600)
    (scene.folder / "d/empty").chmod(0o700)
    [(path, access)] = scene.call_as_nobody(call).items()
    assert scene.status in (errno.EACCES, errno.EPERM)
    assert f"{access.kind} {path}" == expected
    assert (access.refused, access.user) == (True, NOBODY)
    assert not access.removed
    assert not access.made_folder


def test_a_write_to_a_read_only_mount(scene):
    found = in_namespace(scene, "mount --bind -o ro d d", "native rename d/file d/new")
    assert scene.status == errno.EROFS
    assert [path for path, access in found.items() if access.refused] == ["d/new", "d/file"]


def test_a_refused_open_within_a_root(scene):
    script = f"""if True:
        import ctypes, os, struct
        folder, how = os.open("d", os.O_PATH), struct.pack("3Q", os.O_WRONLY, 0, {RESOLVE_IN_ROOT})
        os.setuid({NOBODY})
        ctypes.CDLL(None).syscall({number_of("openat2", "native")}, folder, b"/../link", how, 24)
    """
    assert scene.run(sys.executable, "-ISc", script)["d/file"].refused


@pytest.mark.parametrize(
    ("call", "status"),
    [("unlink absent", errno.ENOENT), ("mkdir d 448", errno.EEXIST), ("open no 1", errno.ENOENT)],
)
def test_other_failures_are_no_access(scene, call, status):
    assert not scene.call(f"native {call}", status=status)


def test_a_file_that_gets_its_first_name(scene):
    fd = os.open(scene.folder, os.O_TMPFILE | os.O_WRONLY)
    found = scene.run(*command_for(f"native linkat 0 /dev/fd/0 {CWD} new {FOLLOW}"), stdin=fd)
    os.close(fd)
    assert found.keys() == {"new"}


@pytest.mark.every_call
def test_a_name_that_changes_during_the_call(scene):
    """The name is in a mapping of the file that it names, so truncating that shortens it."""
    (scene.folder / "d/file.key").write_text("d/file.key\0")
    script = """if True:
        import ctypes, mmap, os
        memory = mmap.mmap(os.open("d/file.key", os.O_RDONLY), 0, prot=mmap.PROT_READ)
        memory[0]
        line = next(line for line in open("/proc/self/maps") if "file.key" in line)
        name = ctypes.c_void_p(int(line.partition("-")[0], 16))
        assert not ctypes.CDLL(None).truncate(name, ctypes.c_long(len("d/file")))
    """
    doubts = scene.doubts()
    assert scene.run(sys.executable, "-ISc", script).keys() == {"d/file", "d/file.key"}
    assert scene.doubts() == doubts + 1

"""What is opened, run and loaded is known by the kernel's own record of it."""

import shutil

import pytest

from ebph.host.architecture import ARCHITECTURE
from ebph.kernel.decoding import decode
from ebph.kernel.events import AccessEvent, CallerEvent
from tests.harness import built, run

REWRITING = """
name, stop = ctypes.create_string_buffer(b"usual.txt"), False
def rewrite():
    while not stop:
        for text in (b"other.txt", b"usual.txt"):
            ctypes.memmove(name, text, 9)
thread = threading.Thread(target=rewrite); thread.start()
opened = set()
while len(opened) < 2:
    if (fd := libc.open(name, os.O_WRONLY)) >= 0:
        opened.add(os.fstat(fd).st_ino); os.close(fd)
stop = True; thread.join()
"""

CLONE = ARCHITECTURE.number_of("clone")


@pytest.fixture
def decoy(service):
    (path := service.folder / "deep/decoy.key").parent.mkdir()
    path.write_text("decoy")
    (service.folder / "link").symlink_to(path)
    return path


@pytest.mark.parametrize(
    "code",
    [
        "os.chdir('deep'); open('../deep/./decoy.key').close()",
        "open('link').close()",
        "os.open('decoy.key', os.O_RDONLY, dir_fd=os.open('deep', os.O_PATH))",
        "open(f'/proc/self/fd/{os.open(\"link\", os.O_PATH)}').close()",
        "how = (ctypes.c_uint64 * 3)(); libc.syscall(437, -100, b'link', how, ctypes.c_long(24))",
        "libc.unshare(0x20000); open('link').close()",
        "os.chroot('deep'); open('/decoy.key').close()",
    ],
    ids=["relative", "link", "dirfd", "proc", "openat2", "namespace", "chroot"],
)
def test_every_way_to_a_file_names_it_alike(service, decoy, code):
    assert [it for it in service.news(code) if it[0] != "privilege"] == [("read", str(decoy))]


def test_a_thread_that_rewrites_the_name_changes_nothing(service):
    usual, other = service.folder / "usual.txt", service.folder / "other.txt"
    usual.touch()
    other.touch()
    service.ask("tolerize")
    service.do("open('usual.txt', 'w').close(); threading.Thread(target=int).start()")
    service.normalize()
    assert [it for it in service.news(REWRITING) if it[0] == "write"] == [("write", str(other))]


@pytest.mark.parametrize(
    "flags", ["O_WRONLY", "O_RDWR", "O_RDONLY | os.O_TRUNC", "O_WRONLY | os.O_APPEND"]
)
def test_what_changes_a_file_is_a_write_even_after_it_was_read(service, decoy, flags):
    service.news("for _ in range(9): open('link').close()")
    assert service.news(f"os.open('link', os.{flags})") == [("write", str(decoy))]


def test_a_missing_file_a_pipe_and_the_null_device_are_nothing(service):
    assert not service.news("open('/dev/null', 'w').close()")
    assert not service.news("libc.open(b'missing', 0); os.open(f'/dev/fd/{os.pipe()[0]}', 0)")


def test_a_file_that_is_renamed_is_seen_by_its_new_name(service):
    (usual := service.folder / "usual.txt").touch()
    service.ask("tolerize")
    service.do("for _ in range(9): open('usual.txt').close()")
    service.normalize()
    renamed = usual.rename(service.folder / "moved.key")
    assert service.news("open('moved.key').close()") == [("read", str(renamed))]


def test_a_library_is_loaded(service):
    library = shutil.copy(built("loaded/bare.so"), service.folder / "decoy.so")
    assert ("load", str(library)) in service.news("ctypes.CDLL('./decoy.so')")


@pytest.mark.parametrize(
    ("code", "privilege"),
    [
        ("libc.unshare(0x4000000)", "namespace"),
        (
            f"libc.syscall({CLONE}, 0x4000000 | 17, 0, 0, 0, 0) or os._exit(0); os.wait()",
            "namespace",
        ),
        ("os.seteuid(65534); os.seteuid(0)", "root"),
        ("os.setuid(65534); libc.setuid(0)", "root"),
        ("os.setuid(65534); libc.mount(b'none', b'/', b'tmpfs', 0, None)", "mount"),
        (
            "r, w = os.pipe(); pid = libc.fork() or os._exit(len(os.read(r, 1)))\n"
            "libc.ptrace(0x4206, pid, 0, 0); os.write(w, b'.'); os.waitpid(pid, 0)",
            "ptrace",
        ),
    ],
)
def test_privileges(service, code, privilege):
    assert service.news(code) == [("privilege", privilege)]


def test_a_hostile_name_stays_text(service):
    [(_, name)] = service.news("open(b'a\\n\\x1b[2J\\xff.sh', 'w').close()")
    assert name == f"{service.folder}/a\n\x1b[2J\\xff.sh"
    assert any("a\\x0a\\x1b[2J\\xff.sh" in line for line in service.daemon.log())
    assert "\x1b" not in service.daemon.admin("baseline", service.name).stdout


def test_a_caller_is_sent_before_its_access(access_monitor, program):
    """The daemon may read between the two."""
    job = program("true", "job")
    run("sh", "-c", f"{job}; :")
    sent = [decode(record) for record in access_monitor.buffers.read()]
    [access] = [
        it for it in sent if isinstance(it, AccessEvent) and it.access[:2] == ("run", str(job))
    ]
    callers = [
        it.context.arguments for it in sent[: sent.index(access)] if isinstance(it, CallerEvent)
    ]
    assert [str(job)] in callers


def test_no_two_names_collide_under_every_salt(service):
    """Top bits that one multiplication and shift would carry from a word into the next."""
    usual = b"usual-report-of-the-day.php"
    twin = bytes(letter | 0x80 if at in (7, 11, 15) else letter for at, letter in enumerate(usual))
    service.ask("add_entry", kind="write", object=str(service.folder / usual.decode()))
    assert not service.news(f"open({usual}, 'w').close()")
    assert [kind for kind, _ in service.news(f"open({twin}, 'w').close()")] == ["write"]

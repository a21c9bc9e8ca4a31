"""A service's own data and temporary files are quiet, whatever their names. Code there is not."""

import json
import socket

import pytest

from tests.harness import run
from tests.live.baselines.changes.conftest import NOBODY, alarms
from tests.services import Service


@pytest.fixture
def watched(server):
    server.do("import tempfile, multiprocessing.connection; tempfile.gettempdir()")
    server.do("subprocess.run(['/bin/sh', '-c', ':'])")
    server.normalize()
    return server


@pytest.mark.parametrize(
    "code",
    [
        "open('data/orders.csv', 'w').close(); open('data/orders.csv').close()",
        "os.makedirs('data/amber/b'); open('data/amber/b/x.ibd', 'w').close(); "
        "shutil.rmtree('data/amber')",
        "open('data/a.part', 'w').close(); os.chmod('data/a.part', 0o600); "
        "os.rename('data/a.part', 'data/a.jpg')",
        "open('data/a.jpg', 'w').close(); os.symlink('a.jpg', 'data/latest'); "
        "os.link('data/a.jpg', 'data/b')",
        "open('data/.temp.host.77.9fa3', 'x').close()",
        "for _ in range(100): fd, name = tempfile.mkstemp(); os.close(fd); "
        "open(name).close(); os.unlink(name)",
        "os.close(os.open(name := f'/tmp/#sql-{os.getpid()}-e3-0.MAI', "
        "os.O_CREAT | os.O_RDWR, 0o660)); os.unlink(name)",
        "tempfile.TemporaryFile().close()",
        "with tempfile.TemporaryDirectory(prefix='pymp-') as folder:\n"
        "    with multiprocessing.connection.Listener(f'{folder}/listener-amber') as listener:\n"
        "        multiprocessing.connection.Client(listener.address).close()",
        "own = socket.socket(socket.AF_UNIX); "
        "own.bind(name := f'/tmp/.java_pid{os.getpid()}'); own.listen(); os.unlink(name)",
    ],
)
def test_new_data_and_temporary_files_are_nothing(watched, code):
    assert not watched.news(code)


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("open('data/shell.php', 'x').close()", "shell.php"),
        ("open('data/shell.PHP', 'w').close()", "shell.PHP"),
        ("open('data/.htaccess', 'x').close()", ".htaccess"),
        ("open('data/app.ini', 'w').close()", "app.ini"),
        ("open('data/id_rsa', 'w').close()", "id_rsa"),
        ("open('data/authorized_keys', 'w').close()", "authorized_keys"),
        ("open('data/tool', 'w').close(); os.chmod('data/tool', 0o755)", "tool"),
        ("open('data/tool', 'w').close(); os.chmod('data/tool', 0o4644)", "tool"),
        ("os.rename(tempfile.mkstemp(dir='data')[1], 'data/hook.py')", "hook.py"),
        ("os.symlink('/etc/shadow', 'data/a.jpg')", "a.jpg"),
        ("open('data/a.db', 'w').close(); subprocess.run(['/bin/sh', 'data/a.db'])", "a.db"),
        ("with tempfile.TemporaryDirectory() as at: open(f'{at}/a.so', 'w').close()", "a.so"),
    ],
)
def test_code_keys_and_links_there_are_reported(watched, code, name):
    watched.news("for it in 'abcdefghijk': open(f'data/{it}{it}.jpg', 'w').close()")
    assert name in alarms(watched, code)


def test_a_folder_is_not_its_own_if_others_can_write_it_or_it_never_wrote_there(watched, top):
    run("install", "-d", "-o", NOBODY, top / "elsewhere")
    (top / "data").chmod(0o777)
    code = "open('data/a.txt', 'w').close(); open('elsewhere/b.txt', 'w').close()"
    assert alarms(watched, code) == ["a.txt", "b.txt"]


def test_a_closed_folder_of_its_account_takes_new_data_and_links(watched, top):
    run("install", "-d", "-m", "750", "-o", NOBODY, top / "closed")
    assert not watched.news("open('closed/a.rdb', 'w').close(); os.symlink('../closed', 'data/to')")


def test_a_page_that_it_has_only_read_is_not_its_data(server, top):
    run("install", "-m", "644", "-o", NOBODY, "/dev/null", top / "data/index.html")
    server.news("open('data/index.html').close()")
    server.normalize()
    code = "open('data/new.html', 'w').close(); open('data/index.html', 'w').close()"
    assert alarms(server, code) == ["index.html"]


def test_root_owns_only_what_it_creates(daemon, top):
    with Service(daemon, top / "root/server.py") as service:
        (service.folder / "old.txt").touch()
        service.news("open('first.db', 'w').close()")
        service.normalize()
        code = "open('new.txt', 'w').close(); open('old.txt', 'w').close()"
        assert alarms(service, code) == ["old.txt"]


def test_an_answer_to_a_datagram_is_nothing_but_a_datagram_from_elsewhere_is_new(server):
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        client.bind(("127.0.0.1", 0))
        port = client.getsockname()[1]
        client.close()
    server.news(f"own = socket.socket(type=socket.SOCK_DGRAM); own.bind(('127.0.0.1', {port}))")
    server.normalize()
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        client.sendto(b"", ("127.0.0.1", port))
        assert not server.news("own.sendto(*own.recvfrom(1))")
        assert server.news(
            f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'', ('127.0.0.1', {port + 1}))"
        )


def test_accept_shows_its_pattern_and_cures_the_next_name_too(watched, top):
    run("install", "-d", "-m", "775", "-g", NOBODY, top / "exports")
    assert alarms(watched, "open('exports/amber.csv', 'w').close()") == ["amber.csv"]
    [incident] = watched.incidents()
    plan = watched.daemon.admin("accept", incident["id"], "--dry-run").stdout
    assert "/exports/*.csv\n      which also lets through any .csv file in that folder" in plan
    exact = watched.daemon.admin("accept", incident["id"], "--dry-run", "--exact", "--json").stdout
    assert json.loads(exact)["incidents"][0]["entries"][0]["object"].endswith("/amber.csv")
    watched.daemon.client.accept(incident["id"])
    code = "open('exports/birch.csv', 'w').close(); open('exports/birch.php', 'w').close()"
    assert alarms(watched, code) == ["amber.csv", "birch.php"]

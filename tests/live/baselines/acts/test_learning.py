"""A server's sensitive acts are reported while it learns."""

import pytest

from tests.live.baselines.acts.conftest import ON_TERMINAL, TRACE_ME, alarms, decoy, objects
from tests.services import Service

SERVE = """
server = socket.create_server(('127.0.0.1', 0))
client = socket.create_connection(server.getsockname()); server.accept()
"""


@pytest.fixture
def server(daemon, tmp_path):
    """A server that is learning, which read its own key and began its log before any client."""
    for name in ("own.key", "other.key", "var/log/app.log"):
        decoy(tmp_path, name)
    with Service(daemon, tmp_path / "server.py") as service:
        service.do("open('own.key').close(); open('var/log/app.log', 'a').close(); os.system(':')")
        assert not alarms(service, SERVE)
        yield service


def test_its_acts_share_one_incident_and_join_only_by_accept(server):
    acts = "open('other.key').close()", "open('var/log/app.log', 'w').close()", TRACE_ME
    assert not alarms(server, "open('own.key').close(); open('new.txt', 'w').close()")
    for code in (*acts, "socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0).close()"):
        [incident] = alarms(server, code)
    assert objects([incident]) == ["other.key", "app.log", "ptrace", "raw socket"]
    assert set(server.baseline()["baseline"].values()) == {"learning"}
    assert "other.key" not in server.last_names("read")

    server.normalize()
    assert [it["id"] for it in alarms(server, "\n".join(acts))] == [incident["id"]]
    server.daemon.ask("accept", ids=[incident["id"]])
    assert not alarms(server, "\n".join(acts))


def test_a_shell_on_a_terminal_is_reported_though_the_shell_is_known(server):
    [incident] = alarms(server, ON_TERMINAL)
    assert incident["severity"] == "high"
    assert "dash (a shell on a terminal)" in incident["reason"]


def test_it_may_not_run_a_program_that_it_wrote(server):
    assert objects(alarms(server, "subprocess.run([shutil.copy('/bin/true', './new')])")) == ["new"]


def test_a_watched_server_may_not_empty_a_log_that_it_writes(server):
    server.normalize()
    [incident] = alarms(server, "os.truncate('var/log/app.log', 0)")
    assert f"emptied {server.folder}/var/log/app.log" in incident["reason"]


def test_learning_a_file_does_not_cover_its_setuid_bit(server):
    [incident] = alarms(server, "open('copy', 'w').close(); os.chmod('copy', 0o4700)")
    assert "set the setuid bit of" in incident["reason"]

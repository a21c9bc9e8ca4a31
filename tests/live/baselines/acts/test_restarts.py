"""What happens while the daemon is stopped."""

import pytest

from tests.harness import wait_for
from tests.live.baselines.acts.conftest import alarms, objects
from tests.services import Service

SLIP_IN = """
listen = "import socket; s = socket.create_server(('127.0.0.1', 0)); print(flush=True); input()"
pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
program = shutil.copy('/usr/bin/python3', './dropped')
child = subprocess.Popen([program, '-ISc', listen], env={'PYTHONHOME': '/usr'}, **pipes)
child.stdout.readline(); os.unlink(program)
"""


@pytest.mark.slow
def test_adoption_checks_a_process_and_learning_loses_nothing(own, tmp_path):
    def alive():
        return own.stored().baselines[young.name].to_fields()["kinds"]["load"]["alive"]

    own.start(baseline_wait="1h")
    with (
        Service(own, tmp_path / "locked.py") as locked,
        Service(own, tmp_path / "quiet.py") as quiet,
        Service(own, tmp_path / "young.py") as young,
    ):
        quiet.do("server = socket.create_server(('127.0.0.1', 0))")
        for service in (locked, quiet):
            service.ask("lock")
        own.ask("save")
        own.stop()
        before = alive()
        assert before > 0
        assert locked.do(SLIP_IN) is None
        own.start(baseline_wait="1h")
        found = objects(wait_for(lambda: alarms(locked)))
        assert "dropped" in found
        assert alarms(locked)[0]["reason"].endswith("which began while ebpH was not watching")
        assert any(it.startswith("tcp 127.0.0.1:") for it in found)
        assert not quiet.news()
        own.stop()
        assert alive() > before

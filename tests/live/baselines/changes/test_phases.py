"""The first few starts, reloads and stops that root orders are learnt. A crash teaches nothing."""

import signal
import socket

import pytest

from tests.harness import wait_for
from tests.live.baselines.changes.conftest import AS_NOBODY, alarms
from tests.services import Service

ON_HUP = "import signal; signal.signal(signal.SIGHUP, lambda *_: None)"


def listen(name):
    return (
        f"own = socket.socket(socket.AF_UNIX); own.bind(f'\\0{{os.getpid()}}-{name}'); own.listen()"
    )


def listeners(service, name):
    return [it.rpartition("-")[2] for it in alarms(service, listen(name))]


@pytest.fixture
def adopted(daemon, top):
    """A watched service whose start ebpH has not seen."""
    with Service(daemon, top / "server.py", **AS_NOBODY) as service:
        service.do(ON_HUP)
        service.ask("reset")
        service.normalize()
        yield service


def again(service):
    service.process.wait()
    return Service(service.daemon, service.folder / "server.py", **AS_NOBODY)


def test_a_restart_that_root_orders_is_learnt_and_reads_as_one_change(adopted):
    adopted.daemon.set(baseline_wait="2s")
    adopted.process.terminate()
    with again(adopted) as service:
        assert not listeners(service, "amber")
        assert not service.incidents()
        [change] = wait_for(lambda: service.events("change"))
        assert (change["cause"], change["learnt"] > 1) == ("when root sent SIGTERM", True)
        assert listeners(service, "birch") == ["birch"]


@pytest.mark.parametrize("end", ["os.abort()", "os._exit(0)", "os.kill(os.getpid(), 15)"])
def test_a_start_after_an_end_that_nobody_ordered_teaches_nothing(adopted, end):
    with pytest.raises(ValueError, match="Expecting value"):
        adopted.do(end)
    with again(adopted) as service:
        assert listeners(service, "amber")[-1] == "amber"
        [incident] = [it for it in service.incidents() if it["severity"] != "low"]
        assert incident["reason"].endswith(", in a restart that nobody ordered")


def test_only_the_first_few_starts_are_learnt_even_if_the_daemon_restarts(own, top):
    own.start()
    with Service(own, top / "server.py", **AS_NOBODY) as first:
        first.ask("reset")
        first.normalize()
        first.process.terminate()
        first.process.wait()
    for name in ("amber", "birch", "cedar", "daisy"):
        own.restart()
        with again(first) as service:
            assert listeners(service, name) == ["daisy"] * (name == "daisy")
            service.process.terminate()
            service.process.wait()


def test_roots_signal_begins_a_phase_but_the_services_own_does_not(adopted):
    adopted.do("os.kill(os.getpid(), signal.SIGHUP)")
    assert listeners(adopted, "amber") == ["amber"]
    adopted.process.send_signal(signal.SIGHUP)
    assert listeners(adopted, "birch") == ["amber"]


def test_a_process_with_clients_is_watched_during_a_real_reload(adopted):
    adopted.ask("tolerize")
    port = adopted.do("own = socket.create_server(('127.0.0.1', 0)); result = own.getsockname()[1]")
    adopted.normalize()
    adopted.process.send_signal(signal.SIGHUP)
    with socket.create_connection(("127.0.0.1", port)):
        adopted.do("threading.Thread(target=own.accept).run()")
    assert "dash" in alarms(adopted, "subprocess.run(['/bin/sh', '-c', ':'])")


def test_a_shell_in_a_servers_reload_is_not_learnt_for_its_clients(adopted):
    adopted.ask("tolerize")
    port = adopted.do("own = socket.create_server(('127.0.0.1', 0)); result = own.getsockname()[1]")
    adopted.normalize()
    adopted.process.send_signal(signal.SIGHUP)
    assert not alarms(adopted, "subprocess.run(['/bin/sh', '-c', ':'])")
    with socket.create_connection(("127.0.0.1", port)):
        assert alarms(adopted, "own.accept(); subprocess.run(['/bin/sh', '-c', ':'])") == ["dash"]


def test_a_phase_teaches_no_first_minute_rule_and_no_code_that_the_service_left(adopted):
    adopted.process.send_signal(signal.SIGHUP)
    assert alarms(adopted, "open('data/authorized_keys', 'w').close()") == ["authorized_keys"]
    adopted.do("time.sleep(0.02); shutil.copy('/usr/bin/true', 'data/left')")
    assert "left" in alarms(adopted, "subprocess.run('data/left')")


def test_a_locked_baseline_learns_from_no_phase(adopted):
    adopted.ask("lock")
    adopted.process.send_signal(signal.SIGHUP)
    assert listeners(adopted, "amber") == ["amber"]

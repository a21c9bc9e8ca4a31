"""Changes happen one at a time, and none that was in flight undoes a success."""

import fcntl
import os
import signal
from contextlib import contextmanager

import pytest

from ebph.errors import EbphError
from tests.harness import PYTHON, assert_one_line, run, wait_for
from tests.hung import private_mounts, threads_waiting_in
from tests.pending import Pending, assert_detects, setting


@pytest.mark.parametrize(
    ("name", "value"), [("response", "off"), ("anomaly_limit", 7), ("protect", ["/x"])]
)
def test_a_set_during_set_exclude_stands(daemon, play, name, value):
    daemon.set(response="audit")
    run(play, 39)
    with daemon.stalled():
        first = setting(daemon, "exclude", f"{PYTHON},/nowhere")
        second = Pending(daemon, "set", name=name, value=value)
    assert "/nowhere" in first.result()["value"]
    assert second.result()["value"] == value
    settings = daemon.status()["settings"]
    assert (settings[name], settings["exclude"][-1]) == (value, "/nowhere")


@pytest.mark.parametrize(
    ("change", "field", "value"),
    [
        ({"command": "lock"}, "status", "locked"),
        ({"command": "reset"}, "train", []),
        ({"command": "response", "mode": "off"}, "own_response", "off"),
    ],
    ids=["lock", "reset", "response"],
)
def test_a_change_to_a_profile_that_is_being_excluded(daemon, play, change, field, value):
    """It is refused, or else it is still there when the exclusion is lifted."""
    key = daemon.train(play, 39)["key"]
    with daemon.stalled():
        excluding = setting(daemon, "exclude", f"{PYTHON},{play}")
        changing = Pending(daemon, **change, key=key)
    excluding.result()
    try:
        succeeded = bool(changing.result())
    except EbphError as error:
        succeeded = False
        assert "is excluded" in error.message
    daemon.set(exclude=PYTHON)
    assert (daemon.inspect(play)[field] == value) == succeeded


@contextmanager
def slow_to_open(path, text):
    """A file that takes until the end of the block to open, since it is leased."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    with open(path) as file:
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # which is ignored
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        yield


@pytest.mark.parametrize("way", ["reload", "SIGHUP"])
def test_a_reload_in_flight_undoes_nothing(daemon, play, way):
    daemon.train(play, 39, then="lock")
    text = 'response = "audit"\nanomaly_limit = 5\ntolerize_limit = 6\n'
    try:
        with slow_to_open(daemon.paths.settings, text):
            reload = Pending(daemon, "reload") if way == "reload" else None
            if not reload:
                os.kill(daemon.pid, signal.SIGHUP)
            wait_for(lambda: threads_waiting_in(daemon.pid, "lease"))
            later = setting(daemon, "anomaly_limit", 7)
            Pending(daemon, "response", mode="off").result()
            assert_detects(daemon, play)
        later.result()
        assert not reload or reload.result()
        settings = daemon.status()["settings"]
        names = "response", "anomaly_limit", "tolerize_limit"
        assert [settings[name] for name in names] == ["off", 7, 6]
        assert daemon.ask("reload")["settings"]["response"] == "audit"
    finally:
        daemon.paths.settings.unlink()


def test_a_delete_lasts_even_if_its_file_must_stay(own, play):
    own.start()
    saved = own.paths.profiles / own.train(play, 39)["key"]
    with private_mounts() as mounts:
        own.stop()
        run(*mounts.within, "mount", "-n", "--bind", saved, saved)  # which cannot be unlinked
        own.start(within=mounts.within)
        own.ask("delete", play)
        assert "cannot save profiles" in own.status()["problems"][0]
        assert_one_line(own.admin("save", check=False), 1, "cannot save profiles")
        own.kill()
        own.start(within=mounts.within)
        assert own.profiles(play) == []
        run(*mounts.within, "umount", "-n", saved)
    own.ask("save")
    assert not saved.exists()

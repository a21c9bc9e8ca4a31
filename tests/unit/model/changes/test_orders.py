"""Which phases teach, given a workload's orders and exits."""

from signal import SIGHUP, SIGKILL, SIGSEGV, SIGTERM

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ebph.model.baselines.access import Access
from ebph.model.baselines.baseline import Baseline
from ebph.model.baselines.fields import MAX_ORDERS
from ebph.model.baselines.life_cycle import FEW_PHASES
from ebph.model.changes.phases import BOOT, LONGEST_SECONDS, QUIET_SECONDS, Phases
from tests.accesses import taught

DAY = 86400


class Life:
    """A watched workload whose main process, PID 1, was adopted at time 0."""

    def __init__(self):
        self.baseline = taught([])
        self.phases, self.now = Phases(self.baseline, 0), 1000.0

    def after(self, seconds):
        self.now += seconds
        return self

    def command(self, order="start", pid=1):
        self.phases.on_command(order, "when it was started", pid, None, self.now, DAY)
        return self

    def signal(self, number, is_own=False):
        self.phases.on_signal(number, self.now, DAY, is_own=is_own)
        return self

    def exit(self, status=0, pid=1, born=0):
        self.phases.on_exit(pid, born, status, self.now)
        return self

    @property
    def teaches(self):
        phase = self.phases.current(self.now)
        return bool(phase and phase.teaches and self.now <= phase.teaches_until)


@pytest.mark.parametrize("status", [0, SIGTERM, SIGKILL, 1 << 8])
def test_a_start_after_a_slow_stop_teaches(status):
    assert Life().signal(SIGTERM).after(120).exit(status).after(60).command().teaches


def test_a_command_that_stops_the_service_is_an_order():
    assert Life().command("stop", 2).exit().exit(pid=2, born=1000).after(1).command().teaches


@pytest.mark.parametrize("status", [0, SIGSEGV, SIGKILL, SIGTERM])
def test_the_managers_cleanup_after_a_fall_is_no_order(status):
    life = Life().exit(status).after(0.1).signal(SIGTERM).command("cleanup", 2)
    assert not life.teaches
    assert not life.after(90).command().teaches
    assert life.after(60).signal(SIGTERM).exit().command().teaches


def test_a_start_long_after_a_crash_teaches_nothing():
    assert not Life().exit(SIGSEGV).after(DAY).command().teaches


@pytest.mark.parametrize("status", [0, SIGSEGV])
def test_an_end_during_a_real_reload_is_a_fall(status):
    life = Life().command("reload", 2).signal(SIGHUP, is_own=True).after(5).exit(pid=2, born=999)
    assert life.teaches
    assert not life.exit(status).after(1).command().teaches


def test_a_service_that_exits_right_after_a_real_start_gets_no_second_one():
    life = Life().command().after(5).exit(born=1000).signal(SIGTERM)
    assert not life.after(1).command().teaches


def test_the_end_of_a_later_orphan_is_no_fall():
    assert Life().exit(SIGSEGV, pid=7, born=900).after(60).command("reload", 2).teaches


def test_each_order_has_its_own_few_turns_and_they_are_stored():
    life = Life()
    reloads = [life.after(DAY).signal(SIGHUP).signal(SIGHUP).teaches for _ in range(5)]
    assert reloads == [True] * FEW_PHASES + [False] * (5 - FEW_PHASES)
    assert life.after(DAY).signal(SIGTERM).teaches
    assert Baseline.from_fields(life.baseline.to_fields()).orders == {"SIGHUP": 3, "SIGTERM": 1}


def test_normalize_ends_the_phase_and_the_turns_of_the_orders_that_were_seen():
    life = Life().signal(SIGHUP)
    life.baseline.normalize(0)
    assert not life.teaches
    assert not life.after(DAY).signal(SIGHUP).teaches


def test_learning_prolongs_a_phase_but_only_so_far():
    life = Life().command()
    phase = life.phases.current(life.now)
    while life.after(QUIET_SECONDS - 1).teaches:
        life.phases.note_learnt(phase, Access("run", "/a"), life.now, has_clients=False)
    assert LONGEST_SECONDS < life.now - phase.began <= LONGEST_SECONDS + QUIET_SECONDS


def test_orders_are_bounded():
    life = Life()
    taught_by = [life.after(DAY).command(f"order {it}").teaches for it in range(MAX_ORDERS + 5)]
    assert sum(taught_by) == len(life.baseline.orders) == MAX_ORDERS


@given(st.lists(st.tuples(st.floats(0, 9), st.sampled_from([0, 256, SIGSEGV, SIGKILL, SIGTERM]))))
def test_nothing_that_a_service_does_by_itself_makes_it_learn(ends):
    life, born = Life(), 0
    for pause, status in ends:
        life.after(pause).signal(SIGHUP, is_own=True).exit(status, born=born)
        assert not life.signal(SIGTERM).after(pause).command().teaches
        born = life.now


def test_a_boot_holds_what_a_workload_did_before_the_daemon_found_it():
    life = Life()
    life.phases.on_command("boot", BOOT, 0, None, 60, DAY)
    life.phases.on_command("start", BOOT, 1, None, 20, DAY)
    assert life.phases.current(21).began <= 20


@pytest.mark.parametrize(("occasion", "teaches"), [(BOOT, True), ("when it was started", False)])
def test_only_a_boot_still_teaches_after_a_long_silence(occasion, teaches):
    life = Life()
    life.phases.on_command("start", occasion, 1, None, 20, DAY)
    life.phases.on_exit(1, 20, 0, 200)  # it has forked, and is ready
    phase = life.phases.current(200)
    assert bool(phase and phase.teaches_until >= 200) == teaches


def test_an_access_that_is_judged_late_is_in_the_phase_of_its_own_time():
    life = Life().command()
    during = life.now + 1
    life.after(QUIET_SECONDS * 2).exit(SIGSEGV).after(1).command()
    phase = life.phases.current(during)
    assert (phase.is_ordered, phase.teaches_until >= during) == (True, True)
    assert not life.phases.current(life.now).is_ordered

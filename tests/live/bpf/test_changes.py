"""Changes to a profile that race. The kernel side runs in this process, so a race can be staged."""

from contextlib import contextmanager
from dataclasses import replace

import pytest

from ebph.errors import EbphError
from ebph.host.files import handle
from ebph.kernel.layout import STRUCTS
from ebph.kernel.loader.hooks import Hooks
from ebph.model.profile import Status
from ebph.settings.fields import Settings
from tests.harness import at_pause, finish, run, running
from tests.kernel_side import monitoring

SETTINGS = Settings(max_profiles=100, hooks="exit-only")
USUAL = ["[60", 39, "]", "."]

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def monitor():
    with monitoring(SETTINGS) as monitor:
        yield monitor


@pytest.fixture
def ref(monitor, play):
    """A frozen profile that has been normal."""
    monitor.configure(SETTINGS)
    run(play, *USUAL)
    with handle(play) as fd:
        ref = monitor.commands.send("identify", fd).ref
    for command in ("normalize", "tolerize"):
        assert monitor.commands.send(command, ref).result == "done"
    for _ in range(4):
        run(play, *USUAL)
    assert monitor.profiles.state(ref).status is Status.FROZEN
    return ref


def run_late(monitor, stage, process):
    """Have a paused `play` run a stage, like a CPU that chose it before the last change."""
    at_pause(process)
    hooks = Hooks(monitor.hooks._module)
    hooks.attach("sys_exit", stage)
    try:
        finish(process)
    finally:
        hooks.detach("sys_exit")


@contextmanager
def claimed(monitor, ref):
    """Stand for a CPU that is in the middle of changing a profile."""
    block = STRUCTS["block"].from_buffer(monitor.pool.memory(ref & 0xFFFFFFFF))
    block.changing = 1
    try:
        yield
    finally:
        block.changing = 0


@pytest.mark.parametrize(
    "winner", [["normalize"], ["normalize", "lock"], ["tolerize"]], ids="+".join
)
def test_a_cpu_that_is_late_to_turn_a_profile_normal_copies_nothing(monitor, play, ref, winner):
    monitor.commands.send(winner[0], ref)
    run(play, 110, 102, *USUAL)
    for command in winner[1:]:
        monitor.commands.send(command, ref)
    before, test = monitor.profiles.state(ref), monitor.profiles.pairs(ref).sets()[1]
    with running(play, *USUAL) as process:
        run_late(monitor, "on_turn_normal", process)
    after = monitor.profiles.state(ref)
    assert monitor.profiles.pairs(ref).sets()[1] == test
    assert (after.normal_at, after.normal_count) == (before.normal_at, before.normal_count)
    assert after.limit_progress >= before.limit_progress


def test_a_cpu_that_is_late_to_forget_a_burst_leaves_a_tolerized_profile_alone(monitor, play, ref):
    run(play, 110, 102, *USUAL)
    train = monitor.profiles.pairs(ref).sets()[0]
    with running(play, *USUAL) as process:
        run_late(monitor, "on_tolerize", process)
    assert monitor.profiles.pairs(ref).sets()[0] == train


def test_a_new_call_while_turning_normal_is_an_anomaly_and_is_not_learnt(monitor, play, ref):
    monitor.commands.send("tolerize", ref)
    monitor.configure(replace(SETTINGS, normal_wait=0))
    sets = monitor.profiles.pairs(ref).sets()
    with claimed(monitor, ref):
        run(play, *USUAL, 110)
    state = monitor.profiles.state(ref)
    assert (state.status, state.anomalies) == (Status.FROZEN, 1)
    assert monitor.profiles.pairs(ref).sets() == sets


@pytest.mark.parametrize("command", ["normalize", "lock", "sensitize", "reset", "teach_pair"])
def test_a_command_does_not_cut_into_another_change(monitor, ref, command):
    before = monitor.profiles.version(ref)
    with claimed(monitor, ref), pytest.raises(EbphError, match="busy"):
        monitor.commands.send(command, ref, 1 | 1 << 16 | 1 << 32)
    assert monitor.profiles.version(ref) == before

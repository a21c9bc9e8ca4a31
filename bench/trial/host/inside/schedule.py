"""What happens at each boot of the guest."""

import random
import time

from bench.trial.guest.commands import EXCHANGE, RESULTS, begin_boot, reboot
from bench.trial.host.inside import chores
from bench.trial.host.inside.load import under_load
from bench.trial.host.inside.snapshots import end_phase, keep_baselines, keep_incidents
from bench.trial.host.inside.stand_ins import try_stand_ins

_TRAINING_BOOTS = 4
_FIRINGS_IN_A_BOOT = 2
_LEAST_SECONDS_A_FIRING = 60
"""So that cron's jobs come up, and the waits pass, however fast the machine is."""


def _pass_a_day(rng: random.Random) -> None:
    began = time.monotonic()
    chores.fire_timers()
    chores.work_in_logins(rng)
    time.sleep(max(0, began + _LEAST_SECONDS_A_FIRING - time.monotonic()))


def _train(boot: int, seed: int) -> None:
    rng = random.Random(f"{seed} {boot}")
    with under_load(f"{seed} {boot}"):
        for _ in range(_FIRINGS_IN_A_BOOT):
            _pass_a_day(rng)
    end_phase("training", f"boot {boot}")


def _begin_second_round(seed: int) -> None:
    keep_baselines("baselines-trained.json")
    rng = random.Random(seed)
    with under_load(f"{seed} before"):
        chores.fire_timers()
        end_phase("second round", "timers")
        chores.work_in_logins(rng)
        chores.work_in_logins(rng)
    end_phase("second round", "logins")


def _finish_second_round(seed: int) -> None:
    with under_load(f"{seed} after"):
        end_phase("second round", "reboot")
        chores.upgrade_service()
        end_phase("second round", "service upgrade")
        chores.upgrade_library()
        chores.restart_services()
        end_phase("second round", "library upgrade")
        _pass_a_day(random.Random(f"{seed} after"))
    end_phase("second round", "the day after")


def _try_stand_ins(seed: int) -> None:
    with under_load(f"{seed} stand-ins"):
        try_stand_ins(noisy=False)
        end_phase("stand-ins", "quiet")
        try_stand_ins(noisy=True)
    end_phase("stand-ins", "noisy")


def main() -> None:
    """Do this boot's share of the trial. It returns only after the last, and otherwise reboots."""
    boot, seed = begin_boot(), int((EXCHANGE / "seed").read_text())
    if boot > _TRAINING_BOOTS:
        _finish_second_round(seed + 1)
        _try_stand_ins(seed + 1)
        keep_baselines("baselines.json")
        keep_incidents()
        (RESULTS / "finished").touch()
        return
    _train(boot, seed)
    if boot == _TRAINING_BOOTS:
        _begin_second_round(seed + 1)
    reboot()

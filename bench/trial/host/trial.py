"""Boots the trial's host with the package of this checkout, and waits for what it writes down."""

import json
import shutil
import subprocess
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bench.guest.image import image
from bench.guest.qemu import qemu_command
from bench.rig import HOME
from bench.trial.host.recipe import KERNEL, RECIPE
from bench.trial.host.tables import tables
from bench.trial.site import Options, Tables, say
from installer import deb

MINUTES = 60
# The first stands in for the default day, and spans a boot. The second stands in for the week.
SETTINGS: dict[str, object] = {"baseline_wait": "3m", "normal_wait": "4m"}
# On a busy machine the guest's kernel would give up its emulated TSC. Every program would then
# begin to call clock_gettime, which it had found in the vDSO.
_KERNEL_OPTIONS = "tsc=reliable"


def _fill(exchange: Path, settings: Mapping[str, object], seed: int) -> None:
    """Put what the guest needs in the folder that it shares."""
    deb.build(exchange)
    shutil.copytree(HOME / "bench", exchange / "bench", ignore=shutil.ignore_patterns("*.pyc"))
    lines = [f"{name} = {json.dumps(value)}\n" for name, value in settings.items()]
    (exchange / "ebph.toml").write_text("".join(lines))
    (exchange / "seed").write_text(str(seed))
    (exchange / "driver.log").touch()
    (exchange / "results").mkdir()


def _run_guest(exchange: Path, minutes: float) -> None:
    """Pass on what the driver says, until the guest powers off or its time is up."""
    console = f"file:{exchange}/console.log"
    command = qemu_command(image(RECIPE), KERNEL, exchange, console, _KERNEL_OPTIONS)
    deadline = time.monotonic() + 60 * minutes
    with (
        open(exchange / "driver.log") as log,
        subprocess.Popen(command, stdin=subprocess.DEVNULL) as guest,
    ):
        try:
            while guest.poll() is None and time.monotonic() < deadline:
                time.sleep(1)
                for line in log.readlines():
                    say(line.rstrip())
        finally:
            guest.kill()


def _records(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def measure(settings: Mapping[str, object], options: Options, results: Path) -> Tables:
    """Run the guest through training, the second round and the stand-ins."""
    shutil.rmtree(results, ignore_errors=True)
    results.mkdir(parents=True)
    with tempfile.TemporaryDirectory(prefix="ebph-trial-") as scratch:
        exchange = Path(scratch)
        _fill(exchange, settings, options.seed)
        try:
            _run_guest(exchange, options.minutes)
        finally:
            for path in (*exchange.glob("*.log"), *exchange.glob("results/*")):
                shutil.copy(path, results)
    if not (results / "finished").exists():
        raise SystemExit(f"The guest did not finish. See driver.log and console.log in {results}.")
    return tables(_records(results / "snapshots.jsonl"), _records(results / "stand-ins.jsonl"))

"""Boots a trial's guest with the package of this checkout, and waits for what it writes down."""

import json
import shutil
import subprocess
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bench.guest.commands import run
from bench.guest.image import Recipe, image
from bench.guest.qemu import qemu_command
from bench.rig import HOME
from bench.trial.site import Options, say
from installer import deb

KERNEL = "trixie"
FURNISH = Path(__file__).with_name("files") / "furnish.sh"
_BYTECODE = HOME / "build/trial/bytecode"
"""The guest's cache of compiled BPF, which is kept to save the next run several minutes."""
# On a busy machine the guest's kernel would give up its emulated TSC. Every program would then
# begin to call clock_gettime, which it had found in the vDSO.
_KERNEL_OPTIONS = "tsc=reliable"


def furnish(root: Path, script: Path) -> None:
    """Run the common script in an image's root folder, and then a trial's own beside its files."""
    for each in (FURNISH, script):
        folder = shutil.copytree(each.parent, root / "furnish")
        run("chroot", root, "env", "-C", folder.name, "sh", each.name)
        shutil.rmtree(folder)


def _fill(exchange: Path, part: str, settings: Mapping[str, object], seed: int) -> None:
    """Put what the guest needs in the folder that it shares."""
    deb.build(exchange)
    shutil.copytree(HOME / "bench", exchange / "bench", ignore=shutil.ignore_patterns("*.pyc"))
    _BYTECODE.mkdir(parents=True, exist_ok=True)
    shutil.copytree(_BYTECODE, exchange / "bytecode")
    lines = [f"{name} = {json.dumps(value)}\n" for name, value in settings.items()]
    (exchange / "ebph.toml").write_text("".join(lines))
    (exchange / "part").write_text(part)
    (exchange / "seed").write_text(str(seed))
    (exchange / "driver.log").touch()
    (exchange / "results").mkdir()


def _boot(recipe: Recipe, exchange: Path, minutes: float) -> None:
    """Pass on what the driver says, until the guest powers off or its time is up."""
    console = f"file:{exchange}/console.log"
    command = qemu_command(image(recipe), KERNEL, exchange, console, _KERNEL_OPTIONS)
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


def run_trial(
    recipe: Recipe, settings: Mapping[str, object], options: Options, results: Path
) -> None:
    """Run the part that the folder `results` is named after, and leave its files there."""
    shutil.rmtree(results, ignore_errors=True)
    results.mkdir(parents=True)
    with tempfile.TemporaryDirectory(prefix="ebph-trial-") as scratch:
        exchange = Path(scratch)
        _fill(exchange, results.name, settings, options.seed)
        try:
            _boot(recipe, exchange, options.minutes)
        finally:
            for path in (*exchange.glob("*.log"), *exchange.glob("results/*")):
                shutil.copy(path, results)
            shutil.copytree(exchange / "bytecode", _BYTECODE, dirs_exist_ok=True)
    if not (results / "finished").exists():
        raise SystemExit(f"The guest did not finish. See driver.log and console.log in {results}.")


def records(path: Path) -> list[Any]:
    """What the driver wrote to a file, one line of JSON at a time."""
    return [json.loads(line) for line in path.read_text().splitlines()]

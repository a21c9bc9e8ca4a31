"""Pins a release: runs it, and writes what it offers and what it stores into a folder here.

As root, after `make tools`, with COMMIT the release:

    mkdir /tmp/release && git archive COMMIT | tar -x -C /tmp/release
    make -C /tmp/release libebph/libebph.so
    .venv/bin/python -m tests.released.capture /tmp/release COMMIT

Commit the new folder, and the tests take it up. Incidents name their cgroup, so capture in one
whose name may be published. Never edit a release's folder to make a test pass. If the scenario
changes, remove the folder and capture it again from the release's own commit.
"""

import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.released import command_lines, python_api, scenario, state
from tests.released.facts import laid_out

# The stored files name their programs by paths under this.
NEUTRAL_FOLDER = Path("/tmp/ebph-release")


@contextmanager
def _scratch():
    NEUTRAL_FOLDER.mkdir(0o700)
    try:
        yield NEUTRAL_FOLDER
    finally:
        shutil.rmtree(NEUTRAL_FOLDER)


def _write(folder, parts):
    folder.mkdir(parents=True)
    for name, value in parts.items():
        (folder / f"{name}.json").write_text(laid_out(value) + "\n")


def capture(checkout, release):
    """Fill the new folder `release` from the checkout of that release."""
    with _scratch() as folder:
        parts = scenario.describe(checkout, folder)
        parts["commands"] = command_lines.describe(checkout, folder)
    parts |= {module: python_api.describe(checkout, module) for module in python_api.MODULES}
    _write(release / "interface", parts)
    with _scratch() as folder:
        state.write(checkout, folder, release / "state")
    with _scratch() as folder:
        answers = state.read(checkout, folder, release / "state")
    complaints = answers.pop("complaints")
    assert not complaints, complaints
    _write(release / "answers", answers)


if __name__ == "__main__":
    checkout, name = sys.argv[1:]
    capture(Path(checkout).resolve(), Path(__file__).parent / name)

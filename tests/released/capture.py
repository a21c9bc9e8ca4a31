"""Pins a release: runs it, and writes its interface and its stored state into a folder here.

As root, after `make tools`, with COMMIT the release:

    mkdir /tmp/release && git archive COMMIT | tar -x -C /tmp/release
    make -C /tmp/release libebph/libebph.so
    .venv/bin/python -m tests.released.capture /tmp/release COMMIT

Commit the new folder; the tests find it by themselves. Incidents contain the name of their cgroup,
so capture in a cgroup whose name may be published. Never edit a release's folder to make a test
pass. To pin more of a release, remove its folder and capture it again from the release's commit.
"""

import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.released import command_lines, filling, probes, python_api, scenario
from tests.released.facts import laid_out

# Paths under this folder end up in the stored files, so it says nothing about the machine.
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
    modules = [it for it in python_api.MODULES if (checkout / f"ebph/{it}.py").exists()]
    parts |= {module: python_api.describe(checkout, module) for module in modules}
    _write(release / "interface", parts)
    with _scratch() as folder:
        answers = filling.write(checkout, folder, release / "state")
    with _scratch() as folder:
        answers |= probes.run(checkout, folder, release)
    complaints = answers.pop("complaints")
    assert not complaints, complaints
    answers.pop("before_undo", None)
    assert answers.pop("after_undo", None) == answers.get("before_accepts"), "undo is not exact"
    _write(release / "answers", answers)


if __name__ == "__main__":
    checkout, name = sys.argv[1:]
    capture(Path(checkout).resolve(), Path(__file__).parent / name)

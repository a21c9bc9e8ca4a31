"""The kernel side compiles without a warning, and the demo runs."""

import os

import pytest

from ebph.kernel import program
from ebph.kernel.loader import compiler
from tests.harness import HOME, run

WARNINGS = "all", "extra", "macro-redefined"
STRICT = "".join(f'#pragma clang diagnostic error "-W{name}"\n' for name in WARNINGS)


@pytest.mark.parametrize("file", ["ebph.c", "timing.c"])
def test_no_compiler_warnings(file):
    assert "on_sys_exit" in compiler.compile_source(STRICT + program.source(file)).programs


def test_demo():
    output = run("make", "demo", cwd=HOME).stdout
    assert "0 warnings in the log" in output
    assert "BRK, WRITE, WRITE" in output
    reason = [line for line in output.splitlines() if line.startswith("Reason:")][-1]
    for part in ("demo/service.py", "decoy.key", os.path.realpath("/bin/sh")):
        assert part in reason
    assert "ebphd has stopped" in output

"""The kernel side compiles without a warning, and the demo runs."""

import pytest

from ebph.kernel import program, toolchain
from ebph.settings import Settings
from tests.harness import HOME, run

STRICT = "".join(f'#pragma clang diagnostic error "-W{name}"\n' for name in ("all", "extra"))


@pytest.mark.parametrize("scope", [program.Scope(), program.Scope(1, "/")], ids=["host", "scoped"])
def test_no_compiler_warnings(scope):
    """Nothing is attached here, so nothing is watched."""
    module = toolchain.compile_source(STRICT + program.source(Settings(), scope, kretprobe=True))
    assert toolchain.load_function(module, "on_sys_exit", "RAW_TRACEPOINT") > 0
    module.cleanup()


def test_demo():
    output = run("make", "demo", cwd=HOME).stdout
    assert "0 warnings in the log" in output
    assert "BRK, WRITE, WRITE" in output
    assert "ebphd has stopped" in output

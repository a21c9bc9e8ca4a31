"""A host that is too old, or a compiler that fails: the user is told, whichever way they ask."""

import ast
import os
import shutil
import sys

import pytest

from ebph.errors import UnfitError
from ebph.kernel.loader.compiler import compile_source
from tests.harness import BIN, HOME, assert_one_line, run


def ask_each_way(daemon, preparation, cause):
    """Run ebphd and doctor in a mount namespace of their own, after a line of shell."""

    def attempt(words):
        script = f"{preparation} {BIN}/{words} --root {daemon.root}"
        return run("unshare", "--mount", "sh", "-ec", script, check=False)

    for verb in ("run", "start"):
        assert_one_line(attempt(f"ebphd {verb} --under {os.getpid()}"), 1, cause)
    doctor = attempt("ebph-admin doctor")
    assert (doctor.returncode, doctor.stderr) == (1, "")
    [failure] = [line for line in doctor.stdout.splitlines() if line.startswith("failed")]
    assert cause in failure
    return doctor.stdout


def test_an_old_kernel(own):
    cause = "needs Linux 6.1 or later, and this is Linux 2.6"
    assert "skipped programs: needs kernel" in ask_each_way(own, "exec setarch --uname-2.6", cause)


def test_an_old_bcc(own, tmp_path):
    (tmp_path / "version.py").write_text('__version__ = "0.18.0"\n')
    mount = f"mount --bind {tmp_path}/version.py /usr/lib/python3/dist-packages/bcc/version.py;"
    cause = "needs bcc 0.26 or later, and this is bcc 0.18.0"
    no_bytecode = f"PYTHONPYCACHEPREFIX={tmp_path}"
    assert "skipped programs: needs bcc" in ask_each_way(own, f"{mount} {no_bytecode}", cause)


def test_an_old_python_can_read_as_far_as_the_refusal():
    """tests/guest/test_guests.py tries a real one under `make soak`."""
    for path in (
        *BIN.iterdir(),
        *(HOME / f"ebph/{n}.py" for n in ("__init__", "launch", "minimum")),
    ):
        ast.parse(path.read_text(), feature_version=(3, 6))
    code = f"import runpy, sys; sys.version = '3.9.2 (x)'; runpy.run_path('{BIN}/ebphd')"
    assert_one_line(run(sys.executable, "-c", code, check=False), 1, "Python 3.11", "Python 3.9.2")


def test_a_compiler_that_ends_its_process(own, tmp_path):
    sources = shutil.copytree(HOME / "bpf", tmp_path / "bpf")
    (sources / "ebph.c").write_text("#pragma clang __debug llvm_fatal_error\n")
    ask_each_way(own, f"mount --bind {sources} {HOME}/bpf;", "LLVM ERROR: #pragma clang __debug")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("int on_x(void *c) { return y; }", "undeclared identifier 'y'"),
        ("#pragma clang __debug crash\n", "Illegal instruction"),
    ],
    ids=["error", "crash"],
)
def test_other_failures_of_the_compiler(source, message):
    with pytest.raises(UnfitError, match=message):
        compile_source(source)

"""Names, codes and numbers of calls, against the kernel's own headers."""

import hashlib

import pytest

from ebph.model import calls
from ebph.model.calls import tables
from ebph.model.calls.architectures import ARM64, X86_64
from scripts.call_tables import kernel_table
from tests.harness import run

MODES = {
    "X86_64": X86_64.native_codes,
    "I386": X86_64.compat_codes,
    "ARM64": ARM64.native_codes,
    "ARM": ARM64.compat_codes,
}


@pytest.mark.parametrize("table", MODES)
def test_each_number_has_the_kernels_name(table):
    """The headers here may be older than the tables, which then have more calls at their end."""
    kernels = {n: name for n, name in kernel_table(table).items() if n < calls.NATIVE_CALLS}
    assert {number: calls.name_of(MODES[table][number]) for number in kernels} == kernels
    ours = calls.numbered(getattr(tables, table))
    assert {ours[n] for n in ours.keys() - kernels.keys() if n < tables.COMMON_START} <= {
        *("uretprobe", "uprobe")
    }
    assert len(kernels) > 300


def test_numbers_that_have_no_call():
    names = [calls.name_of(MODES[table][n]) for table in MODES for n in (402, 500)]
    assert names[::2] == ["syscall_402", "msgctl", "unknown", "unknown"]
    assert names[1::2] == ["syscall_500"] * 4
    assert calls.code_of("syscall_1") == calls.code_of("write")


def test_no_code_changes_its_meaning():
    """Recordings store codes. A new call may only name a number that had none, or come last."""
    names = [calls.name_of(code) for code in (*range(338), *range(425, 473), *range(513, 611))]
    assert hashlib.sha256(" ".join(names).encode()).hexdigest()[:8] == "69ee568b"


@pytest.mark.parametrize(
    ("architecture", "compiler"),
    [(X86_64, "x86_64-linux-gnu-cpp"), (ARM64, "aarch64-linux-gnu-cpp")],
)
def test_the_flags_of_open_are_the_kernels(architecture, compiler):
    source = "#include <asm/fcntl.h>\n" + " ".join(architecture.open_flags)
    values = run(compiler, "-P", stdin=None, input=source).stdout.splitlines()[-1].split()
    assert [int(value, 8) for value in values] == list(architecture.open_flags.values())

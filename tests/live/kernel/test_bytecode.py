"""What bcc compiled is used again, but only if it can be trusted."""

import os

import pytest

from ebph.kernel.loader.compiler import compile_source

SOURCE = "BPF_ARRAY(a, u64, 1); int on_x(void *c) { int k = 0; return !a.lookup(&k); }"


@pytest.mark.parametrize(
    ("change", "trusted"),
    [
        (lambda path: None, True),
        (lambda path: path.write_bytes(path.read_bytes().replace(b"on_x", b"on_y")), False),
        (lambda path: os.chown(path, 65534, 0), False),
        (lambda path: path.chmod(0o666), False),
    ],
    ids=["untouched", "damaged", "another owner", "writable"],
)
def test_a_kept_file(tmp_path, change, trusted):
    code = compile_source(SOURCE, tmp_path)
    [path] = tmp_path.iterdir()
    change(path)
    os.utime(path, (1, 1))
    assert compile_source(SOURCE, tmp_path) == code
    assert (path.stat().st_mtime == 1) == trusted
    assert compile_source(SOURCE.replace("!", "!!"), tmp_path) != code

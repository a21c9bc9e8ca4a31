"""The shape of the source: small folders, and includes that point one way."""

import graphlib
import re
from collections import Counter

import pytest

from tests.harness import HOME

BPF = HOME / "bpf"
MOST_FILES = 15
# A folder may include its own files, and those of the folders on later lines.
LAYERS = [
    ["ebph.c", "timing.c"],
    ["hooks"],
    ["access", "identity", "respond", "record"],
    ["report"],
    ["detect"],
    ["core"],
    ["kernel"],
    ["ebph.h"],
    ["shared"],
]
RANKS = {name: rank for rank, names in enumerate(LAYERS) for name in names}
CODE = {path: re.sub(r"(?s)/\*.*?\*/", "", path.read_text()) for path in BPF.rglob("*.[ch]")}
INCLUDES = {
    path: {(path.parent / name).resolve() for name in re.findall(r'#include "(.+)"', code)}
    & CODE.keys()
    for path, code in CODE.items()
}
FUNCTION = re.compile(r"^INLINE [^(]*?(\w+)\(", re.MULTILINE)
MAP = re.compile(r'^BPF_\w+\((?:"\w+",[^,]+,[^,]+,\s+)?(\w+)', re.MULTILINE)
USE = re.compile(r"(?<![\w.>])(\w+)(?:\.\w+)?\(")


def folder_of(path):
    return path.relative_to(BPF).parts[0]


def reach(path):
    return {path}.union(*map(reach, INCLUDES[path]))


def test_includes_point_down_the_layers():
    for path, included in INCLUDES.items():
        for folder in set(map(folder_of, included)) - {folder_of(path)}:
            assert RANKS[folder] > RANKS[folder_of(path)], f"{path} includes from {folder}"


def test_includes_form_no_circle():
    graphlib.TopologicalSorter(INCLUDES).prepare()


def test_a_file_includes_each_function_and_map_that_it_uses():
    """All is compiled as one unit, so the compiler would let a file use whatever came earlier."""
    defined = {path: {*FUNCTION.findall(code), *MAP.findall(code)} for path, code in CODE.items()}
    ours = set().union(*defined.values())
    assert {"judge", "holds", "stages"} <= ours
    for path, code in CODE.items():
        visible = set().union(*(defined[each] for each in reach(path)))
        assert not set(USE.findall(code)) & ours - visible, path


def test_the_architectures_define_the_same_functions():
    first, second = (FUNCTION.findall(CODE[BPF / f"kernel/{it}.h"]) for it in ("x86_64", "arm64"))
    assert set(first) == set(second) - {"has_32_bits"}


@pytest.mark.parametrize("top", ["ebph", "bpf"])
def test_no_folder_is_crowded(top):
    sources = [path for path in (HOME / top).rglob("*") if path.suffix in (".py", ".c", ".h")]
    sizes = Counter(path.parent for path in sources)
    assert not {folder: size for folder, size in sizes.items() if size > MOST_FILES}

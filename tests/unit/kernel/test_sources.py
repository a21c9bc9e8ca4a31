"""The shape of the source: small folders, and dependencies that point one way."""

import graphlib
import re
from collections import Counter

import pytest

from tests.harness import HOME

BPF = HOME / "bpf"
MOST_FILES = 15
# A folder may use its own files, and those of the folders on later lines.
LAYERS = [
    ["ebph.c", "timing.c"],
    ["hooks"],
    ["stages"],
    ["origins"],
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
MACRO = re.compile(r"^#define (\w+)", re.MULTILINE)
TYPE = re.compile(r"^((?:struct|enum) \w+) \{", re.MULTILINE)
ENUM_BODY = re.compile(r"^enum \w+ \{(.*?)\}", re.MULTILINE | re.DOTALL)
CALL = re.compile(r"(?<![\w.>])(\w+)(?:\.\w+)?\(")
CONSTANT_OR_TYPE = re.compile(r"\b(?:[A-Z]\w+|(?:struct|enum) \w+)")
STAGE = re.compile(r"\b(RING_)?STAGE_(\w+)")
PROGRAMS = {
    name: path for path, code in CODE.items() for name in re.findall(r"(?m)^int (on_\w+)", code)
}


def definitions(code):
    members = re.findall(r"(?m)^\s+(\w+)", "".join(ENUM_BODY.findall(code)))
    return set(members).union(*(kind.findall(code) for kind in (FUNCTION, MAP, MACRO, TYPE)))


def tail_calls(code):
    """The files that define the stages named in some code."""
    stages = STAGE.findall(ENUM_BODY.sub("", code))
    return {PROGRAMS[f"on_{ring}{name}".lower()] for ring, name in stages}


DEFINED = {path: definitions(code) for path, code in CODE.items()}
USES = {path: INCLUDES[path] | tail_calls(code) - {path} for path, code in CODE.items()}


def folder_of(path):
    return path.relative_to(BPF).parts[0]


def reach(path):
    return {path}.union(*map(reach, INCLUDES[path]))


def test_includes_and_tail_calls_point_down_the_layers():
    for path, used in USES.items():
        for folder in set(map(folder_of, used)) - {folder_of(path)}:
            assert RANKS[folder] > RANKS[folder_of(path)], f"{path} uses {folder}"


def test_includes_and_tail_calls_form_no_circle():
    assert USES != INCLUDES
    graphlib.TopologicalSorter(USES).prepare()


def test_a_file_includes_everything_that_it_uses():
    """All is compiled as one unit, so the compiler would let a file use whatever came earlier."""
    ours = set().union(*DEFINED.values())
    assert {"judge", "holds", "stages", "SECOND", "KIND_RUN", "struct thread"} <= ours
    for path, code in CODE.items():
        visible = set().union(*(DEFINED[each] for each in reach(path)))
        assert not {*CALL.findall(code), *CONSTANT_OR_TYPE.findall(code)} & ours - visible, path


def test_no_name_is_declared_in_two_files():
    """A forward declaration would let a file use one that includes it."""
    files = DEFINED.keys() - {BPF / "kernel/arm64.h"}
    counts = Counter(name for path in files for name in DEFINED[path])
    assert not [name for name, count in counts.items() if count > 1]


def test_the_architectures_define_the_same_functions():
    first, second = (FUNCTION.findall(CODE[BPF / f"kernel/{it}.h"]) for it in ("x86_64", "arm64"))
    assert set(first) == set(second) - {"has_32_bits"}


@pytest.mark.parametrize("top", ["ebph", "bpf"])
def test_no_folder_is_crowded(top):
    sources = [path for path in (HOME / top).rglob("*") if path.suffix in (".py", ".c", ".h")]
    sizes = Counter(path.parent for path in sources)
    assert not {folder: size for folder, size in sizes.items() if size > MOST_FILES}

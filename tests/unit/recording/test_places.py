"""From a path and the kernel's place for it, to a file."""

import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ebph.kernel.layout import ENUMS
from ebph.recording.places import UNKNOWN, Kind, State, whole_path
from ebph.recording.timeline import Summary

names = st.lists(st.text("ab. ", min_size=1, max_size=3).filter(lambda it: it not in (".", "..")))


def place(path, kind=Kind.FOLDER, state=State.WHOLE):
    return chr(kind) + chr(state) + "".join(f"{name}\0" for name in path.split("/")[:0:-1])


def test_kinds_and_states_are_those_of_the_c():
    assert [each.name.lower() for each in Kind] == ENUMS["place_kind"]
    assert [each.name.lower() for each in State] == ENUMS["place_state"]


@pytest.mark.parametrize(
    ("path", "found", "file"),
    [
        ("/a//b", "", "/a//b"),
        ("b", "", "b (folder unknown)"),
        ("//dev/./fd/3", "", "//dev/./fd/3 (folder unknown)"),
        ("self/fd/3", place("/proc"), "self/fd/3 (folder unknown)"),
        ("link/../b", place("/a"), "/a/link/../b"),
        ("", place("/a"), "/a"),
        ("../b", place("/a", state=State.CUT), ".../a/../b"),
        ("/dev/fd/3/b", place("/a", Kind.DESCRIPTOR), "/a/b"),
        ("/dev/fd/3", place("", Kind.DESCRIPTOR), "/dev/fd/3 (folder unknown)"),
        ("/bin/sh", place("/usr/bin/dash", Kind.FILE), "/bin/sh"),
        ("./sh", place("/usr/bin/dash", Kind.FILE), "/usr/bin/dash"),
    ],
)
def test_a_path_and_its_place(path, found, file):
    assert whole_path(path, found) == file


@settings(derandomize=True)
@given(names, st.integers(0, 3), names)
def test_a_path_from_a_folder_is_the_file_that_it_leads_to(folder, ups, rest):
    start, path = "/".join(["", *folder]), "/".join([*[".."] * min(ups, len(folder)), ".", *rest])
    assert whole_path(path, place(start)) == os.path.normpath(f"{start}/{path}")


@settings(derandomize=True)
@given(st.text("/.devfd3"), st.text("\0\1\2\3\4/a"))
def test_any_place_gives_a_file_or_says_that_it_does_not(path, found):
    file = whole_path(path, found)
    assert file.startswith(("/", ".../")) or file.endswith(UNKNOWN)


def test_two_paths_from_unknown_folders_are_never_one_file():
    summary = Summary()
    for file in ("/a", "/a", f"b{UNKNOWN}", f"b{UNKNOWN}"):
        summary.add({"call": "unlink", "error": None, "arguments": {}, "files": {"path": file}})
    assert summary.result()["changed"] == ["/a", f"b{UNKNOWN}", f"b{UNKNOWN}"]

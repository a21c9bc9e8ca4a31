"""What Python declares of the kernel side agrees with the C."""

import ctypes
import re
from typing import get_args, get_type_hints

import pytest

from ebph.kernel.commands import Command, Result
from ebph.kernel.control import Control
from ebph.kernel.decoding import decode
from ebph.kernel.layout import CONSTANTS, ENUMS, STRUCTS, Header, locate
from ebph.kernel.profiles import ProfileHead
from ebph.recording.format import Chunk, chunk_at
from tests.harness import HOME


def assert_describes(view, struct):
    fields = dict(struct._fields_)
    for name, kind in get_type_hints(view).items():
        if kind in (int, bytes):
            assert isinstance(getattr(struct(), name), kind), name
        else:
            assert_describes(kind, fields[name])


@pytest.mark.parametrize(("view", "struct"), [(Control, "control"), (ProfileHead, "profile_head")])
def test_a_view_has_only_fields_of_its_struct(view, struct):
    assert_describes(view, STRUCTS[struct])


def test_a_field_that_c_does_not_have_cannot_be_set():
    with pytest.raises(AttributeError):
        STRUCTS["control"]().scope.misspelt = 1


def test_commands_and_results_are_those_of_the_c():
    members = Header((HOME / "libebph/commands.h").read_text()).enums["command"]
    library = (HOME / "libebph/libebph.c").read_text()
    functions = dict(re.findall(r"COMMAND\(ebph_(\w+), COMMAND_(\w+)\)", library))
    assert functions == {name: name.upper() for name in members}
    assert set(get_args(Command)) == set(members)
    assert {*get_args(Result), "unanswered"} == set(ENUMS["result"])


def test_a_chunk_from_the_kernel_reads_as_in_a_file():
    chunk = Chunk(time=1 << 40, tag=2, length=3, records=4, lost=5)
    assert chunk_at(b"." + bytes(STRUCTS["chunk"](**chunk._asdict())), 1) == chunk


@pytest.mark.parametrize(
    ("ctime", "deleted"), [(CONSTANTS["CTIME_DELETED"], True), (10**18 + 1, False)]
)
def test_a_file_event_says_whether_its_file_is_deleted(ctime, deleted):
    event = STRUCTS["file_event"](ctime=ctime)
    event.head.kind = ENUMS["event"].index("file")
    location = decode(bytes(event)).location
    assert (location.ctime, location.deleted) == (ctime, deleted)


@pytest.mark.parametrize(
    "path", ["hot.window", "call.window_before", "signals.handlers", "record.window_recorded"]
)
def test_a_window_can_be_moved_as_words(path):
    assert locate("thread", path).start % ctypes.sizeof(ctypes.c_uint64) == 0

"""Requests, events and counters."""

import contextlib
import json
import os
import re
from typing import get_args

from hypothesis import given
from hypothesis import strategies as st

from ebph.errors import UsageError
from ebph.kernel.layout import STRUCTS
from ebph.text import valid_unicode
from ebph.wire import protocol
from ebph.wire.counters import CounterName, losses_in_words
from ebph.wire.event_types import TYPES, log_line
from ebph.wire.events import Event
from ebph.wire.requests import parse_request

names = st.binary(min_size=1) | st.text(min_size=1).map(str.encode)
values = st.recursive(st.none() | st.integers() | st.text(), st.lists)


@given(
    st.binary()
    | st.dictionaries(st.sampled_from(["version", "command"]), values).map(protocol.encode)
)
def test_any_request_is_refused_or_has_a_command(line):
    with contextlib.suppress(UsageError):
        assert isinstance(parse_request(line)["command"], str)


@given(names)
def test_any_name_makes_one_harmless_line_in_each_log(raw):
    name = valid_unicode(os.fsdecode(raw))
    event = {"type": "start_normal", "time": 0, "path": name, "comm": name, "key": "1"}
    assert log_line(event).isprintable()
    line = protocol.encode(event)
    assert re.fullmatch(rb"[ -~]+\n", line)
    assert json.loads(line)["path"].encode() == name.encode()


def test_every_counter_of_the_kernel_side_reaches_status():
    kernel = {name for name, _ in STRUCTS["counters"]._fields_}
    assert kernel - set(get_args(CounterName)) == {"syscalls", "anomalies"}


def test_every_type_of_event_has_its_fields_and_its_line():
    kinds = [name for each in get_args(Event) for name in get_args(each.__annotations__["type"])]
    assert sorted(kinds) == sorted(TYPES)


@given(st.lists(st.text(st.characters())), st.integers(0, 600), values)
def test_a_reply_in_pieces_is_the_same_reply(parts, length, value):
    result = {"rows": [{"n": n} for n in range(length)], "other": value, "none": {}}
    pieces = protocol.encode_result_in_pieces(result | {"text": protocol.LongText(parts)})
    whole = {"version": protocol.VERSION, "ok": True, "result": result | {"text": "".join(parts)}}
    assert b"".join(pieces) == protocol.encode(whole)


def test_the_losses_say_whether_anything_was_missed():
    harmless = {"records_lost": 131_000, "accesses_unlearnt": 636, "windows_cut": 9}
    assert losses_in_words({}) == "none"
    assert losses_in_words(harmless) == "131,636, but no incident was missed"
    missed = losses_in_words(harmless | {"accesses_missed": 4})
    assert missed == "131,640, of which 4 may have hidden an incident"

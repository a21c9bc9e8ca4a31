"""Reading the state files of earlier releases. tests/released/ has whole state folders."""

import base64
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ebph.model.calls import code_of, name_of
from ebph.model.incident import MAX_ACCESSES, MAX_PAIRS, MAX_PROGRAMS
from ebph.model.rarity import SLOTS
from ebph.model.workloads import programs
from ebph.model.workloads.programs import KnownPrograms, Program
from ebph.store.incidents import unpack_details
from ebph.store.migration import files
from ebph.store.seal import seal, unseal
from ebph.store.state import State
from ebph.wire import replies
from tests.harness import HOME

FORMATS = HOME / "tests/unit/formats"
INCIDENT = unseal("incident", 1, (FORMATS / "incident-1").read_bytes())


def load(folder, name, content):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_bytes(content)
    warnings = []
    return files.load(folder, warnings.append).state, warnings


def assert_set_aside(folder, name, content):
    state, [warning] = load(folder, name, content)
    assert state == State(last_incident_id=state.last_incident_id)
    assert f"{folder / name} is damaged" in warning
    files.remove(folder)
    assert (folder / f"{name}.damaged").read_bytes() == content


def test_an_incident_of_format_1_opens(tmp_path):
    state, _ = load(tmp_path, "incidents/1", (FORMATS / "incident-1").read_bytes())
    row, details, _ = state.incidents[1]
    assert row.keys() >= replies.Incident.__required_keys__
    assert unpack_details(details).pairs[code_of("accept4"), code_of("connect")] == 0b1000


def test_the_fullest_incident_opens(tmp_path):
    names = [name_of(code) for code in range(1, 300)]
    pairs = [[a, b, list(range(1, 9))] for a in names[-46:] for b in names[-46:]][:MAX_PAIRS]
    found = {"pairs": pairs, "trigrams": list(range(SLOTS))}
    program = {name: INCIDENT[name] for name in ("key", "comm", "path", "sha256")} | found
    accesses = [{"kind": "read", "object": "," * 1024}] * MAX_ACCESSES
    incident = INCIDENT | found | {"others": [program] * MAX_PROGRAMS, "reason": "," * 100_000}
    incident |= {"accesses": accesses, "refused": accesses}
    state, _ = load(tmp_path, "incidents/1", seal("incident", 1, incident))
    others = unpack_details(state.incidents[1].details).others
    assert [(len(it.pairs), len(it.trigrams)) for it in others] == [(MAX_PAIRS, SLOTS)] * 16


@pytest.mark.parametrize(
    "change",
    [
        {"id": 2},
        {"last_time": "x"},
        {"time": 1e300},
        {"severity": []},
        {"key": "x"},
        {"pairs": [["read", "nothing", [1]]]},
        {"pairs": [["read", "read", [10**12]]]},
        {"trigrams": [10**9]},
        {"recordings": 5},
        {"cmdline": "x" * (32 << 20)},
        {"closure": {"lessons": "AAAA", "repeats": [], "repeat_of": []}},
    ],
    ids=lambda change: next(iter(change)),
)
def test_an_incident_with_a_right_checksum_over_wrong_content(tmp_path, change):
    assert_set_aside(tmp_path, "incidents/1", seal("incident", 1, INCIDENT | change))


@pytest.mark.parametrize("make", [os.mkfifo, lambda path: os.symlink("/dev/null", path)])
def test_pipes_and_devices_are_not_opened(tmp_path, make):
    (tmp_path / "incidents").mkdir()
    for name in ("7", "last-id"):
        make(tmp_path / "incidents" / name)
    warnings = []
    assert files.load(tmp_path, warnings.append).state.last_incident_id == 7
    assert "not a regular file" in warnings[0]


@pytest.mark.parametrize(
    "row",
    [
        [1, None, None, None, 0, 1, 0],
        [1, "/x", None, "reading", 0, 1, 0],
        [1, ["/x"], None, None, 0, 1, 0],
        [1, "/x", None, None, 0, 1e99, 0],
        [1],
        7,
    ],
)
def test_a_file_with_an_unsound_mute(tmp_path, row):
    assert_set_aside(tmp_path, "mutes/list", seal("mutes", 1, {"last_id": 1, "mutes": [row]}))


def test_known_programs_of_format_1_open(tmp_path):
    state, _ = load(tmp_path, "baselines/programs", (FORMATS / "programs-1").read_bytes())
    known = KnownPrograms(state.programs.since, [Program(*it) for it in state.programs.programs])
    assert known.since == 1_700_000_000 * 10**9
    paths = ["/usr/bin/env", "/srv/\udcff", "/other"]
    assert [known.meet(path, 0, known.since, 0) for path in paths] == [False, False, True]


_TOO_MANY = b"".join(number.to_bytes(16, "little") for number in range(programs.MAX_PROGRAMS + 1))


@pytest.mark.parametrize(
    "fields",
    [
        {"since": 0},
        *({"since": since, "programs": ""} for since in (None, "1", -1, 1.5, True, 2**63)),
        *({"since": 0, "programs": packed} for packed in (None, [], "é", "!", "AAAA")),
        *({"since": 0, "programs": base64.b64encode(it).decode()} for it in (bytes(32), _TOO_MANY)),
    ],
    ids=lambda _: "",
)
def test_unsound_known_programs(tmp_path, fields):
    assert_set_aside(tmp_path, "baselines/programs", seal("programs", 1, fields))


@given(st.lists(st.lists(st.none() | st.integers(-9, 2**62) | st.text(max_size=3), max_size=4)))
def test_any_members_are_read_or_called_damaged(tmp_path_factory, rows):
    content = seal("members", 1, {"boot": "b", "members": rows})
    state, warnings = load(tmp_path_factory.mktemp("members"), "baselines/members", content)
    assert warnings or all(isinstance(name, str) for _, _, name in state.members.members)

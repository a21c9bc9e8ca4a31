import hashlib
import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ebph.daemon.profiles.loading import resumed_state
from ebph.model import rarity
from ebph.model.calls import code_of
from ebph.model.pairs import PairTable
from ebph.model.profile import Status
from ebph.model.state import FileId, State
from ebph.store import bundle
from ebph.store.directory import ProfileFolder, read_file
from ebph.store.folder import DamagedError, set_aside
from ebph.store.format import Executable, StoredProfile, decode, encode
from ebph.store.seal import seal, unseal
from tests.harness import HOME

counts = st.integers(0, 2**63 - 1)
wide = st.integers(0, 2**64 - 1)
paths = st.binary(max_size=40).map(lambda raw: os.fsdecode(b"/" + raw.replace(b"\0", b"")))
codes = st.integers(1, 600)
sets = st.dictionaries(st.tuples(codes, codes), st.integers(1, 255), max_size=8)
profiles = st.builds(
    StoredProfile,
    st.builds(Executable, wide, st.builds(FileId, *[wide] * 6), paths, st.none() | paths),
    st.builds(State, st.sampled_from(Status), counts, counts, counts, counts, due=counts),
    st.builds(PairTable.from_sets, sets, sets),
    counts,
)
SAMPLE = StoredProfile(
    Executable(7, FileId(1), "/bin/x"), State(), PairTable((1,), b"\1", b"\0"), 5
)


@given(profiles)
def test_a_profile_reads_back(stored):
    assert decode(encode(stored)) == stored


@given(profiles, st.data())
def test_any_damage_is_noticed(stored, data):
    content = encode(stored)
    at = data.draw(st.integers(0, len(content) - 2))
    flipped = (
        content[:at] + bytes([content[at] ^ data.draw(st.integers(1, 255))]) + content[at + 1 :]
    )
    for damaged in (content[:at], flipped):
        with pytest.raises(DamagedError):
            decode(damaged)


@given(st.data(), st.none() | st.integers() | st.text() | st.lists(st.text() | st.integers()))
def test_a_right_checksum_over_wrong_content_is_refused_or_harmless(data, value):
    fields = json.loads(encode(SAMPLE).splitlines()[1])
    fields[data.draw(st.sampled_from(sorted(fields)))] = value
    body = json.dumps(fields).encode()
    try:
        stored = decode(
            b"ebpH profile 1 %s\n%s" % (hashlib.sha256(body).hexdigest().encode(), body)
        )
    except DamagedError:
        return
    assert decode(encode(stored)) == stored


def test_line_endings_and_a_bom_do_not_matter():
    assert decode(b"\xef\xbb\xbf" + encode(SAMPLE).replace(b"\n", b"\r\n") + b"\r\n") == SAMPLE


def test_a_newer_format_is_named():
    with pytest.raises(DamagedError, match="format 99"):
        decode(encode(SAMPLE).replace(b"profile 1", b"profile 99"))


def test_a_file_of_format_1_opens():
    stored = read_file(HOME / "tests/unit/formats/profile-1")
    assert (stored.executable.path, stored.state.status) == ("/usr/bin/ls", Status.NORMAL)
    assert (stored.state.count, stored.state.train_count, stored.state.anomalies) == (
        2024,
        1887,
        147,
    )
    assert stored.pairs.sets()[1][code_of("access"), code_of("brk")] == 0b1100010


def test_a_bundle_of_format_1_opens_and_its_trigrams_keep_their_slots():
    env, nginx = bundle.read(HOME / "tests/unit/formats/bundle-1")
    assert (env.executable.path, nginx.state.count) == ("/usr/bin/env", 15_346_765)
    slot = rarity.slot_of((code_of("openat"), code_of("recvfrom")), code_of("newfstatat"))
    assert rarity.unpack(nginx.pairs.trigrams)[slot] == rarity.COMMON


def test_setting_aside_overwrites_nothing(tmp_path):
    store = ProfileFolder(tmp_path)
    for content in ("first", "second"):
        (tmp_path / "7").write_text(content)
        set_aside(tmp_path / "7", DamagedError())
    assert sorted(path.read_text() for path in tmp_path.iterdir()) == ["first", "second"]
    assert store.saved_keys() == []


@pytest.mark.parametrize(("now", "due"), [(1500, 2000), (9000, 2000), (10, 1010)])
def test_a_clock_that_went_back_does_not_lengthen_the_wait(now, due):
    stored = StoredProfile(
        SAMPLE.executable, State(Status.FROZEN, due=2000), PairTable(), saved_at=1000
    )
    assert resumed_state(stored, now).due == due


@pytest.mark.parametrize(
    "change", [{"key": float("inf")}, {"path": "%41" * 10**6}, {"calls": ["x" * 10**6]}], ids=len
)
def test_a_huge_field_is_refused_in_few_words(change):
    with pytest.raises(DamagedError, match=r"^.{1,200}$"):
        decode(seal("profile", 1, unseal("profile", 1, encode(SAMPLE)) | change))

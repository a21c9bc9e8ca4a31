"""Bundles that hold baselines, and the commands that need only such files."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ebph.errors import EbphError
from ebph.store import baselines, bundle, format
from ebph.store.reading import DamagedError
from ebph.store.seal import seal, unseal
from tests.accesses import covers, taught, write
from tests.harness import BIN, HOME, assert_one_line, run

FORMATS = HOME / "tests/unit/formats"
PROFILE = (FORMATS / "profile-1").read_bytes()


def record(name, *paths):
    return baselines.encode(taught(map(write, paths)).copy_as(name))


def save(path, profiles, *records):
    path.write_bytes(
        bundle.heading(profiles, len(records)) + PROFILE * profiles + b"".join(records)
    )
    return path


def admin(*arguments, **options):
    return run(BIN / "ebph-admin", *arguments, **options)


def test_a_bundle_of_version_1_is_read_and_written_back_as_version_2():
    old = (FORMATS / "bundle-1").read_bytes()
    assert old.startswith(b"ebpH bundle 1 ")
    new = bundle.pack(profiles := bundle.unpack(old))
    assert new.startswith(b"ebpH bundle 2 ")
    assert bundle.unpack(new) == profiles
    assert bundle.heading(0, 1) == b""


def test_the_pinned_bundle_with_baselines_opens():
    merged = bundle.merge_files([FORMATS / "bundle-2"])
    assert len(merged.profiles) == 1
    assert [baselines.decode(it).name for it in merged.baselines] == ["a.service", "b.service"]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.data())
def test_a_bundle_that_is_cut_or_changed_is_refused(data):
    whole = (FORMATS / "bundle-2").read_bytes()
    at = data.draw(st.integers(0, len(whole) - 2))
    for content in (whole[:at], whole[:at] + b"\xff" + whole[at + 1 :]):
        with pytest.raises(DamagedError):
            bundle.unpack(content)


@pytest.mark.parametrize(
    ("heading", "cause"),
    [
        (bundle.heading(1, 2), "1 of its 2 baselines"),
        (seal("bundle", 1, {"profiles": 1}), "1 of its 0 baselines"),
        (seal("bundle", 2, {"profiles": 1}), "field baselines"),
        (seal("bundle", 3, {}), "format 3"),
    ],
)
def test_a_heading_must_be_true(tmp_path, heading, cause):
    (tmp_path / "file").write_bytes(heading + PROFILE + record("a"))
    with pytest.raises(EbphError, match=cause):
        bundle.merge_files([tmp_path / "file"])


def test_a_baseline_may_be_larger_than_any_profile(tmp_path, monkeypatch):
    large = record("a", *(f"/srv/{'long' * 200}{chr(0x100 + n)}/x" for n in range(200)))
    monkeypatch.setattr(format, "MAX_BYTES", len(large) // 4)
    assert bundle.merge_files([save(tmp_path / "file", 1, large)]).baselines_read == 1


def test_merge_joins_programs_of_the_same_name(tmp_path):
    one = save(tmp_path / "one", 1, record("a", "/srv/x"), record("b", "/srv/z"))
    two = save(tmp_path / "two", 0, record("a", "/srv/y"))
    two.write_bytes(b"\xef\xbb\xbf" + two.read_bytes().replace(b"\n", b"\r\n"))
    counts = json.loads(admin("merge", one, two, "-o", tmp_path / "out", "--json").stdout)
    assert counts == {"read": 1, "profiles": 1, "baselines_read": 3, "baselines": 2}
    joined = baselines.decode(bundle.merge_files([tmp_path / "out"]).baselines[0])
    assert [covers(joined, write(f"/srv/{it}")) for it in "xyz"] == [True, True, False]
    [whole] = bundle.merge_files([one, two], as_one=True).baselines
    assert all(covers(baselines.decode(whole), write(f"/srv/{it}")) for it in "xyz")


def test_diff_pairs_programs_of_the_same_name(tmp_path):
    one = save(tmp_path / "one", 1, record("a", "/srv/x"), record("b"), record("c"))
    two = save(tmp_path / "two", 1, record("c"), record("a", "/srv/y\n"))
    assert admin("diff", one, two).stdout.splitlines() == [
        "--- baseline of a (watching)",
        "+++ baseline of a (watching)",
        "- write /srv/x",
        "+ write /srv/y\\x0a",
        "--- baseline of b (watching)",
        "+++ no baseline",
        "0 profiles and 2 baselines differ",
    ]
    rows = json.loads(admin("diff", one, "--json", two).stdout)
    assert [row["workloads"] for row in rows] == [["a", "a"], ["b", None]]
    assert_one_line(admin("diff", one, check=False), 2, "two things")


def test_a_profile_of_another_architecture_is_not_called_damaged(tmp_path):
    fields = unseal("profile", 1, PROFILE) | {"architecture": "aarch64"}
    (tmp_path / "foreign").write_bytes(seal("profile", 1, fields))
    result = run(BIN / "ebph-admin", "diff", *[tmp_path / "foreign"] * 2, check=False)
    assert_one_line(result, 1, "for aarch64, not x86_64", "export --workload")

"""What `import` and `export` cost the daemon."""

import json
from pathlib import Path

import pytest

from ebph.errors import EbphError
from ebph.store import bundle
from ebph.store.format import encode
from tests.capped import MIB, full_profile, tiny_profile
from tests.harness import sizes, wait_for


def peak_mib(daemon):
    """The most memory that the daemon has had since this was last called."""
    status = Path(f"/proc/{daemon.pid}/status").read_text()
    Path(f"/proc/{daemon.pid}/clear_refs").write_text("5")
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


@sizes(30 * MIB, bundle.MAX_BYTES)
def test_a_file_of_tiny_lines_is_refused_in_little_memory(daemon, tmp_path, size):
    (tmp_path / "file").write_bytes(b"12\n" * (size // 3))
    peak_mib(daemon)
    before = peak_mib(daemon)
    with pytest.raises(EbphError, match="not an ebpH profile"):
        daemon.ask("import", files=[str(tmp_path / "file")])
    assert peak_mib(daemon) < before + 16


@sizes(3 * MIB // 2, bundle.MAX_BYTES)
def test_profiles_are_unpacked_a_few_at_a_time_however_often_they_are_named(own, tmp_path, size):
    count = size // len(encode(full_profile(10**6)))
    with (file := tmp_path / "f").open("wb") as stream:
        stream.writelines(encode(full_profile(number)) for number in range(count))
    own.start(max_profiles=1)
    peak_mib(own)
    before = peak_mib(own)
    names = [str(file)] * (60_000 // (len(str(file)) + 3) if size < bundle.MAX_BYTES else 1)
    assert len(own.ask("import", files=names)["profiles"]) == count
    assert peak_mib(own) < before + 48 + 2 * size / MIB


@sizes(300, 10_000)
def test_many_profiles_come_back_as_they_went_in(own, tmp_path, size):
    profiles = [tiny_profile(number) for number in range(size)]
    (tmp_path / "in").write_bytes(bundle.pack(profiles))
    own.start(max_profiles=size * 6 // 5)  # so that the table is crowded
    rows = json.loads(own.admin("import", tmp_path / "in", "--json").stdout)["profiles"]
    wait_for(lambda: own.ask("inspect", key=rows[0]["key"])["missing_since"], "a sweep")
    assert [row["path"] for row in rows] == [each.executable.path for each in profiles]
    own.admin("export", "--all", "-o", tmp_path / "out")
    exported = {each.executable.sha256: each.pairs for each in bundle.read(tmp_path / "out")}
    assert exported.items() >= {each.executable.sha256: each.pairs for each in profiles}.items()

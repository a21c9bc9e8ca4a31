"""Provenance and recent installs, against the real dpkg with a database of its own."""

import hashlib
import os
import random
import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from ebph.host.packages import has_database, packaged, provenance, recent_installs
from ebph.host.packages.dpkg import query
from ebph.host.packages.dpkg.checksums import listed_md5
from ebph.host.packages.dpkg.records import parse_control
from ebph.host.packages.files import MAX_CHECKED_BYTES, PathSet
from tests.harness import HOME, PATIENCE, run, running
from tests.packages import Dpkg

ONE, TWO = "#!/bin/sh\necho 1\n", "#!/bin/sh\necho 2\n"
COMMAND = "/usr/bin/dpkg-query"
PAUSE = "echo paused; read _"
MEASURE = """
from ebph.host.packages import recent_installs
def memory():
    return int(open("/proc/self/status").read().partition("RssAnon:")[2].split()[0]) << 10
before = memory()
recent_installs(0)
print(memory() - before)
"""


@pytest.fixture
def dpkg(tmp_path, monkeypatch):
    dpkg = Dpkg(tmp_path)
    monkeypatch.setenv("DPKG_ADMINDIR", str(dpkg.database))
    return dpkg


@pytest.fixture
def tool(tmp_path):
    return tmp_path / "opt/tool"


@contextmanager
def paused(dpkg, deb):
    """Install a package, and stay in the script that pauses."""
    with running(*dpkg.command("--install", deb)) as process:
        assert b"paused\n" in process.stdout
        yield
        process.communicate(b"\n", timeout=PATIENCE)
        assert process.returncode == 0


def versions(since=0):
    return [(each.package, each.version) for each in recent_installs(since)]


@pytest.mark.parametrize("md5sums", [True, False])
def test_a_file_is_followed_through_upgrade_edit_and_removal(dpkg, tool, md5sums):
    assert provenance(str(tool)) is None
    dpkg.install("tool", "1.0", {tool: ONE}, md5sums=md5sums)
    assert packaged([str(tool)]) == {str(tool)}
    assert provenance(str(tool)) == ("tool", "1.0", True)
    dpkg.install("tool", "1:2.0~rc1-1", {tool: TWO}, md5sums=md5sums)
    assert provenance(str(tool)) == ("tool", "1:2.0~rc1-1", True)
    tool.write_text(ONE)
    assert provenance(str(tool)) == ("tool", "1:2.0~rc1-1", False)
    dpkg.remove("tool")
    assert (provenance(str(tool)), versions()) == (None, [])


def test_a_file_that_was_put_back_does_not_vouch_for_what_ran(dpkg, tool):
    dpkg.install("tool", "1", {tool: ONE})
    one, two = (hashlib.sha256(text.encode()).hexdigest() for text in (ONE, TWO))
    assert provenance(str(tool), sha256=one) == ("tool", "1", True)
    assert provenance(str(tool), sha256=two) == ("tool", "1", None)


def test_what_cannot_be_compared_is_neither_intact_nor_changed(dpkg, tool):
    dpkg.install("tool", "1", {tool: ONE}, scripts={"postinst": ":"})
    assert provenance(f"{dpkg.database}/info/tool.postinst") == ("tool", "1", None)
    os.truncate(tool, MAX_CHECKED_BYTES + 1)
    assert provenance(str(tool)) == ("tool", "1", None)
    tool.unlink()
    assert provenance(str(tool)) == ("tool", "1", None)
    os.mkfifo(tool)
    assert provenance(str(tool)) == ("tool", "1", None)
    for path in ("", "tool", f"{tool}\0", f"{tool}\n", f"{dpkg.database}/info/other.postinst"):
        assert provenance(path) is None


def test_the_postinst_sees_the_version_that_is_only_in_the_journal(dpkg, tool):
    dpkg.install("tool", "1", {tool: ONE})
    assert versions() == [("tool", "1")]
    with paused(dpkg, dpkg.build("tool", "2", {tool: TWO}, {"postinst": PAUSE})):
        assert "Version: 1\n" in (dpkg.database / "status").read_text()
        assert provenance(str(tool)) == ("tool", "2", True)
        (during,) = recent_installs(0)
        assert (during.version, during.code) == ("2", {str(tool)})
    assert recent_installs(0) == [during]


@pytest.mark.parametrize("md5sums", [True, False])
def test_before_the_files_are_replaced_they_are_the_old_version(dpkg, tool, md5sums):
    dpkg.install("tool", "1", {tool: ONE})
    with paused(dpkg, dpkg.build("tool", "2", {tool: TWO}, {"preinst": PAUSE}, md5sums=md5sums)):
        assert provenance(str(tool)) == ("tool", "1", True)
        assert provenance(f"{dpkg.database}/tmp.ci/preinst") == ("tool", "2", None)


@pytest.mark.parametrize("md5sums", [True, False])
def test_a_file_that_is_ahead_of_its_checksum_is_not_called_changed(dpkg, tool, md5sums):
    dpkg.install("tool", "1", {tool: ONE}, scripts={"postrm": PAUSE})
    with paused(dpkg, dpkg.build("tool", "2", {tool: TWO}, md5sums=md5sums)):
        assert tool.read_text() == TWO
        assert provenance(str(tool)) == ("tool", "2", True if md5sums else None)
        assert versions() == []


def test_a_file_that_is_new_in_its_package_is_known_before_it_is_listed(dpkg, tool):
    dpkg.install("tool", "1", {tool.with_name("old"): ONE}, scripts={"postrm": PAUSE})
    with paused(dpkg, dpkg.build("tool", "2", {tool: TWO})):
        assert provenance(str(tool)) == ("tool", "2", True)


def test_a_package_of_a_foreign_architecture(dpkg, tool):
    run(*dpkg.command("--add-architecture", "s390x"))
    dpkg.install("tool", "1", {tool: ONE}, scripts={"postinst": ":"}, Architecture="s390x")
    assert provenance(str(tool)) == ("tool", "1", True)
    assert provenance(f"{dpkg.database}/info/tool.postinst") == ("tool", "1", None)
    assert [(each.package, each.code) for each in recent_installs(0)] == [("tool", {str(tool)})]


def test_no_moment_of_an_upgrade_gives_a_wrong_answer(dpkg, tool):
    debs = [dpkg.build("tool", str(n), {tool: f"#!/bin/sh\necho {n}\n"}) for n in range(12)]
    run(*dpkg.command("--install", debs[0]))
    seen = []
    with ThreadPoolExecutor() as pool:
        upgrades = pool.submit(lambda: [run(*dpkg.command("--install", deb)) for deb in debs[1:]])
        while not upgrades.done():
            seen.append(provenance(str(tool)))
        upgrades.result()
    assert seen and all(each.intact is not False for each in seen)
    numbers = [int(each.version) for each in seen if each.intact]
    assert numbers == sorted(numbers)


def test_a_diverted_file_is_checked_where_it_went(dpkg, tool):
    moved = tool.with_name("tool.real")
    dpkg.divert(tool, moved, "wrapper")
    dpkg.install("tool", "1", {tool: ONE})
    dpkg.install("wrapper", "7", {tool: TWO})
    assert provenance(str(moved)) == ("tool", "1", True)
    assert provenance(str(tool)) == ("wrapper", "7", True)
    code = {each.package: each.code for each in recent_installs(0)}
    assert code == {"tool": {str(moved)}, "wrapper": {str(tool)}}


def test_a_configuration_script_has_its_checksum_in_the_status(dpkg, tool):
    run(*dpkg.command("--unpack", dpkg.build("tool", "1", {tool: ONE}, conffiles=[tool])))
    assert recent_installs(0)[0].code == set()
    run(*dpkg.command("--configure", "tool"))
    assert recent_installs(0)[0].code == {str(tool)}
    assert provenance(str(tool)) == ("tool", "1", True)
    tool.write_text(TWO)
    assert provenance(str(tool)) == ("tool", "1", False)
    dpkg.remove("tool")
    assert versions() == []


def test_code_is_executables_and_shared_objects_by_their_real_paths(dpkg, tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    files = {"a \udcff": ONE, "libx.so.1": b"\x7fELF", "x.so.conf": "text", "x.o": b"\x7fELF"}
    fields = {"Architecture": run("dpkg", "--print-architecture").stdout.strip()}
    fields["Multi-Arch"] = "same"
    dpkg.install("libx1", "1", {tmp_path / "link" / n: c for n, c in files.items()}, **fields)
    (install,) = recent_installs(0)
    assert install.package == "libx1"
    assert install.code == {f"{tmp_path}/real/a \udcff", f"{tmp_path}/real/libx.so.1"}
    assert provenance(f"{tmp_path}/link/a \udcff") == ("libx1", "1", True)


def test_losing_a_file_to_another_package_is_no_install(dpkg, tool):
    began = time.time() - 1
    dpkg.install("old", "1", {tool: ONE, tool.with_name("other"): ONE})
    (old,) = recent_installs(began)
    assert old.time <= time.time()
    dpkg.install("new", "2", {tool: TWO}, Replaces="old")
    new = recent_installs(began)[-1]
    assert versions(new.time) == [("new", "2")]
    assert versions(old.time) == [("old", "1"), ("new", "2")]
    assert versions(new.time + 0.001) == []
    assert provenance(str(tool)) == ("new", "2", True)


def test_asking_again_costs_one_call(dpkg, tool, tmp_path):
    dpkg.install("tool", "1", {tool: ONE})
    os.utime(dpkg.database / "updates", (1, 1))
    code = "from ebph.host.packages import recent_installs as r; import os"
    code += "; r(0); os.access('mark', 0); assert r(0)"
    trace = tmp_path / "trace"
    run("strace", "-e", "%file", "-o", trace, "/usr/bin/python3", "-c", code, cwd=HOME)
    assert trace.read_text().partition('"mark"')[2].count(str(tmp_path)) == 1


def test_a_host_without_dpkg_has_no_packages(tmp_path, monkeypatch):
    monkeypatch.setenv("DPKG_ADMINDIR", str(tmp_path))
    assert (provenance("/usr/bin/env"), recent_installs(0)) == (None, [])
    assert (packaged(["/usr/bin/env"]), has_database()) == (set(), False)


def test_a_command_that_hangs_or_fails_is_an_error_and_is_not_remembered(dpkg, tool, monkeypatch):
    dpkg.install("tool", "1", {tool: ONE})
    status = dpkg.database / "status"
    kept = status.rename(dpkg.folder / "kept")
    status.write_text("not a status file\n")
    with pytest.raises(OSError, match="dpkg-query failed"):
        recent_installs(0)
    status.unlink()
    os.mkfifo(status)
    with monkeypatch.context() as patch, pytest.raises(TimeoutError):
        patch.setattr(query, "TIMEOUT_SECONDS", 0.1)
        provenance(str(tool))
    kept.rename(status)
    assert (provenance(str(tool)), versions()) == (("tool", "1", True), [("tool", "1")])


def test_in_a_container_the_hosts_own_command_reads_its_read_only_database(dpkg, tool, tmp_path):
    dpkg.install("tool", "1", {tool: ONE})
    host = tmp_path / "host"
    for needed in (COMMAND, str(tool), *re.findall(r"/\S+", run("ldd", COMMAND).stdout)):
        (copy := host / needed[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(needed, copy)
    shutil.move(dpkg.database, host / "var/lib/dpkg")
    (host / "proc").mkdir()
    code = "from ebph.host import packages, root; root.enter_host()"
    code += f"; print(*packages.provenance('{tool}'), *packages.recent_installs(0)[0].code)"
    script = f'mount -o bind,ro {host} {host} && mount -t proc proc {host}/proc && exec "$@"'
    inside = "unshare", "--user", "--map-root-user", "--mount", "--pid", "--fork"
    python = "env", "DPKG_ADMINDIR=", f"EBPH_HOST={host}", "/usr/bin/python3", "-c", code
    result = run(*inside, "sh", "-c", script, "-", *python, cwd=HOME)
    assert result.stdout == f"tool 1 True {tool}\n"


@pytest.mark.slow
def test_the_real_database_takes_little_memory():
    shell = os.path.realpath("/bin/sh")
    installs = recent_installs(0)
    grown = int(run("/usr/bin/python3", "-c", MEASURE, cwd=HOME).stdout)
    assert grown < (1 << 20) + 2048 * len(installs)
    (owner,) = [each for each in installs if shell in each.code]
    version = run("dpkg-query", "--showformat=${Version}", "--show", owner.package).stdout
    assert provenance(shell) == (owner.package, version, True)


@pytest.mark.parametrize("seed", range(20))
def test_the_parsers_find_what_was_written_and_survive_damage(seed):
    rng = random.Random(seed)
    version, multi_arch = f"{rng.randrange(99)}:1-{seed}", rng.choice(["same", "foreign"])
    fields = ["Package: p", f"version:{version} ", "Architecture: arm64", "Config-Version: 0"]
    fields += ["Description: x\n Version: 0\n .\n Package: no", f"Multi-Arch: {multi_arch}"]
    text = "\n".join(rng.sample(fields, len(fields)))
    record = parse_control(text)
    stem = "p:arm64" if multi_arch == "same" else "p"
    assert (record.package, record.stem, record.version) == ("p", stem, version)
    damaged = "".join(rng.choice("\n :\udcff\0") if rng.random() < 0.03 else it for it in text)
    assert (record := parse_control(damaged)) is None or record.version

    paths = {"/x" + "".join(rng.choices("a.*[( \udcff|\\", k=rng.randrange(4))) for _ in range(30)}
    sums = {path: rng.randbytes(16).hex() for path in sorted(paths)}
    md5sums = "".join(f"{md5}  {path[1:]}\n" for path, md5 in sums.items())
    assert {path: listed_md5(md5sums, [path]) for path in paths} == sums
    assert listed_md5(md5sums, ["/x...."]) is None
    assert PathSet(paths) == paths == set(PathSet(paths))
    assert all(path in PathSet(paths) and path[1:] not in PathSet(paths) for path in paths)

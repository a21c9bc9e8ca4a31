"""Upgrades by the real dpkg: what incidents say of them, and what is learnt anew."""

import os
from contextlib import suppress

import pytest

from tests.harness import PYTHON, at_pause, built, finish, run, running, wait_for
from tests.packages import Dpkg
from tests.reference import number
from tests.services import Service

USUAL = [39, 110, 39, 39]
NEW_HABIT = [*USUAL, number("socket")]
LIBRARY = "lib/libusual.so.1"


@pytest.fixture
def dpkg(own, tmp_path):
    dpkg = Dpkg(tmp_path)
    own.start(within=dpkg.within)
    return dpkg


def release(dpkg, package, version, path, content):
    """Install a version of a package with one file, whose content differs in each."""
    (source := dpkg.folder / "source").write_bytes(content.read_bytes() + version.encode())
    source.chmod(0o755)
    dpkg.install(package, version, {path: source})


@pytest.fixture
def service(own, dpkg, tmp_path):
    """A watched service whose library has just been upgraded."""
    library, code = tmp_path / LIBRARY, built("loaded/library.so")
    release(dpkg, "libusual", "1.0", library, code)
    with Service(own, tmp_path / "app.py") as service:
        service.do(f"ctypes.CDLL('{library}')")
        service.normalize()
        release(dpkg, "libusual", "1.1", library, code)
        yield service


def test_a_trusted_upgrade_says_so_once_and_relearns(own, dpkg, tmp_path):
    app = tmp_path / "bin/app"
    release(dpkg, "app", "1.0", app, built("play"))
    own.train(app, *USUAL)
    run(app, *USUAL, number("ptrace"))
    release(dpkg, "app", "1.1", app, built("play"))
    run(app, *NEW_HABIT)
    before, after = own.reported(app, 2)
    assert (before["severity"], before["upgrades"]) == ("high", [])
    assert after["severity"] == "medium"
    assert after["reason"].endswith(", after the upgrade of app to 1.1; it is relearning")

    own.set(normal_wait="200ms")
    wait_for(lambda: run(app, *NEW_HABIT) and own.inspect(app)["status"] == "normal")
    run(app, *NEW_HABIT)
    run(app, *USUAL, number("connect"))
    *_, later = rows = own.incidents(app)
    assert (len(rows), later["severity"], later["upgrades"]) == (3, "high", [])
    assert own.inspect(app)["status"] == "normal"


@pytest.mark.parametrize("how", ["locked", "changed by hand"])
def test_nothing_else_is_relearnt(own, dpkg, tmp_path, how):
    app = tmp_path / "bin/app"
    release(dpkg, "app", "1.0", app, built("play"))
    status = own.train(app, *USUAL, then="lock" if how == "locked" else "normalize")["status"]
    release(dpkg, "app", "1.1", app, built("play"))
    if how != "locked":
        app.write_bytes(app.read_bytes() + b"more")
    run(app, *NEW_HABIT)
    [row] = own.reported(app)
    assert (row["severity"], own.inspect(app)["status"]) == ("high", status)
    assert row["reason"].endswith("after the upgrade of app to 1.1") == (how == "locked")


def test_a_process_of_the_old_version_names_the_upgrade_and_relearns_nothing(own, dpkg, tmp_path):
    app = tmp_path / "bin/app"
    release(dpkg, "app", "1.0", app, built("play"))
    key = own.train(app, *USUAL)["key"]
    with running(app, ".", *NEW_HABIT) as old:
        at_pause(old)
        own.reported(app)  # the calls of the pause are new too
        release(dpkg, "app", "1.1", app, built("play"))
        run(app, *USUAL)
        wait_for(lambda: own.events("executable_replaced", app))
        finish(old)
    _, row = own.reported(app, 2)
    assert (row["severity"], own.ask("inspect", key=row["key"])["status"]) == ("high", "normal")
    assert (row["pid"], row["key"]) == (old.pid, key)
    assert row["reason"].endswith(", after the upgrade of app to 1.1")


def test_the_upgrade_of_a_library_explains_a_service_and_hides_nothing(dpkg, service, tmp_path):
    helper = tmp_path / "lib/libhelper.so"
    release(dpkg, "libhelper", "1.0", helper, built("loaded/library.so"))
    assert ("load", str(helper)) in service.news(f"ctypes.CDLL('{helper}')")
    [row] = wait_for(service.incidents)
    assert row["reason"].endswith(", after the upgrade of libusual to 1.1")
    assert "libhelper.so" in service.last_names("load")

    assert service.news("subprocess.run(['sh', '-c', ':'])")
    wait_for(lambda: service.incidents()[-1]["severity"] == "high")
    assert "dash" not in service.last_names("run")


def test_an_upgrade_that_dpkg_is_slow_to_confirm_follows_in_an_update(dpkg, service):
    sums = dpkg.database / "info/libusual.md5sums"
    content = sums.read_bytes()
    sums.unlink()
    os.mkfifo(sums)
    service.do("open('new.txt', 'w').close()")
    [first] = wait_for(lambda: service.events("incident"))
    sums.write_bytes(content)
    [update] = wait_for(lambda: service.events("incident_update"))
    assert update["reason"] == f"{first['reason']}, after the upgrade of libusual to 1.1"


def test_a_library_that_is_changed_by_hand_later_explains_no_more(own, service, tmp_path):
    service.news("open('first.txt', 'w').close()")
    [before] = wait_for(service.incidents)
    own.ask("dismiss", ids=[before["id"]])
    library = tmp_path / LIBRARY
    library.write_bytes(library.read_bytes() + b"more")
    service.news("open('second.txt', 'w').close()")
    assert [len(row["upgrades"]) for row in service.incidents()] == [1, 0]


def test_a_service_does_not_learn_what_its_package_manager_does(own, dpkg, tmp_path):
    unit = tmp_path / "etc/systemd/system/decoy.service"
    deb = dpkg.build("decoy", "1", {unit: "[Service]"}, scripts={"postinst": "id > /dev/null"})
    with Service(own, tmp_path / "updater.py") as service:
        command = [str(word) for word in dpkg.command("--install", deb)]
        service.do("subprocess.run(['env', 'true'])")
        service.normalize()
        news = service.news(f"subprocess.run({command}, stdout=subprocess.DEVNULL, check=True)")
        assert news == [("run", "/usr/bin/dpkg")]
        assert service.news(f"open('{unit}', 'w').close()") == [("write", str(unit))]


def test_a_service_learns_what_apts_hooks_do_but_not_what_apt_does(daemon, program, tmp_path):
    apt = program("dash", "apt-get")
    script = ': > cache.bin; /bin/sh -c ": > by-shell; /usr/bin/touch hooked; :"; :'
    with Service(daemon, tmp_path / "updater.py") as service:
        service.do(f"subprocess.run(['{apt}', '-c', ':']); subprocess.run(['touch', '/dev/null'])")
        service.normalize()
        news = service.news(f"subprocess.run(['{apt}', '-c', '{script}'])")
        assert news == [("write", f"{tmp_path}/{name}") for name in ("by-shell", "hooked")]
        tmp_path.chmod(0o777)
        as_user = "subprocess.run(['bin/apt-get', '-c', ': > other.bin'], user=65534)"
        assert ("write", f"{tmp_path}/other.bin") in service.news(as_user)


def opened_by_a_reader(fifo):
    with suppress(OSError):
        return os.open(fifo, os.O_WRONLY | os.O_NONBLOCK)


def test_the_daemon_does_not_adopt_its_own_dpkg_query(own, tmp_path):
    dpkg, app = Dpkg(tmp_path), tmp_path / "bin/app"
    release(dpkg, "app", "1.0", app, built("play"))
    own.share_cache()
    ebphd = own.bin / "ebphd", "--root", own.root, "run", f"--set=exclude={PYTHON}"
    with running(*dpkg.within, *ebphd, "--under", os.getpid()):  # so it is itself in its scope
        wait_for(own.answers)
        own.train(app, *USUAL)
        release(dpkg, "app", "1.1", app, built("play"))
        diversions = dpkg.database / "diversions"
        diversions.unlink(missing_ok=True)
        os.mkfifo(diversions)
        run(app, *USUAL)
        with open(wait_for(lambda: opened_by_a_reader(diversions)), "wb"):  # dpkg-query now waits
            diversions.unlink()
            own.set(exclude=[PYTHON, "/nothing"])  # this makes it look for unwatched processes
            assert "dpkg-query" in run("ps", "-o", "comm=", "--ppid", own.pid).stdout
            assert own.profiles("/usr/bin/dpkg-query") == []
        own.stop()

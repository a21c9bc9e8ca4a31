"""Bursts, and other things that a pattern does not cover."""

import pytest

from tests.live.baselines.acts.conftest import alarms, objects
from tests.services import Service

EACH = "for n in range({}): name = f'{}/{{n}}.dat'; {}"
EARLY_IN_A_WINDOW = (
    "while time.clock_gettime_ns(7) >> 30 & 7 > 5: time.sleep(0.05)\n"  # the boot time
)
NEXT_WINDOW = """
window = time.clock_gettime_ns(time.CLOCK_BOOTTIME) >> 33
while time.clock_gettime_ns(time.CLOCK_BOOTTIME) >> 33 == window: time.sleep(0.05)
"""


@pytest.fixture
def store(daemon, tmp_path):
    """A watched service, whose patterns cover its 900 files of data and its cache."""
    for folder in ("data", "cache"):
        (tmp_path / folder).mkdir()
        for number in range(900):
            (tmp_path / f"{folder}/{number}.dat").touch()
    with Service(daemon, tmp_path / "store.py") as service:
        for folder in ("data", "cache"):
            service.do(EACH.format(9, folder, "open(name, 'r+').close()"))
        service.normalize()
        yield service


@pytest.mark.parametrize(
    ("code", "deed"),
    [
        ("open(name).close()", "read"),
        ("open(name, 'w').close()", "rewrote"),
        ("open(name, 'r+').close()", "rewrote"),
        ("os.unlink(name)", "removed"),
        ("os.rename(name, name.replace('/', '/9000'))", "renamed"),
    ],
)
def test_damage_is_reported_within_its_first_200_files(store, code, deed):
    [incident] = alarms(store, EARLY_IN_A_WINDOW + EACH.format(200, "data", code))
    assert f"{deed} " in incident["reason"]
    assert f"or more files in 9 seconds (such as {store.folder}/data/" in incident["reason"]


@pytest.mark.slow
def test_cached_files_count_again_in_each_window(store):
    """Reading fewer than a burst leaves them in the cache, where the fast path finds them."""
    read = "open(name).close(); open(name).close(); open(name).close()"
    for numbers in ("100", "100, 200"):
        assert not alarms(store, EACH.format(numbers, "data", read) + NEXT_WINDOW)
    assert objects(alarms(store, EACH.format(200, "data", read))) == ["read 160 files"]


def test_one_file_temporary_files_appends_and_a_cache_are_no_burst(store):
    assert not alarms(store, "for n in range(900): open('data/1.dat', 'w').close()")
    assert not alarms(store, EACH.format(900, "data", "open(name, 'a').close()"))
    temporary = "name = name.replace('/', '/7000'); open(name, 'w').close(); os.unlink(name)"
    assert not alarms(store, EACH.format(900, "data", temporary))
    assert not alarms(store, EACH.format(900, "cache", "os.unlink(name)"))


def test_a_burst_is_learnt_or_accepted(store):
    store.ask("tolerize")
    store.do(EACH.format(320, "data", "open(name, 'w').close()"))
    store.normalize()
    assert not alarms(store, EACH.format(900, "data", "open(name, 'w').close()"))
    [incident] = alarms(store, EACH.format(320, "data", "os.unlink(name)"))
    store.daemon.ask("accept", ids=[incident["id"]])
    assert not alarms(store, EACH.format("320, 900", "data", "os.unlink(name)"))


def test_a_script_that_a_pattern_covers_may_be_written_but_not_included(daemon, tmp_path):
    write = "for n in range(12): open(f'{{n:x}}{}', 'w').close()"
    with Service(daemon, tmp_path / "app/app.py") as service:
        service.do(f"{write.format('.php')}\n{write.format('.lua')}\nopen('1.lua').close()")
        service.normalize()
        assert not alarms(service, "open('new.lua', 'w').close(); open('new.lua').close()")
        assert not alarms(service, "open('new.php', 'w').close()")
        assert objects(alarms(service, "open('new.php').close()")) == ["new.php"]


@pytest.mark.parametrize(
    ("code", "privilege"),
    [
        ("os.setuid(65534); libc.setgid(4)", "group"),
        ("os.setuid(65534); libc.swapon(b'/absent', 0)", "swap"),
        ("os.setuid(65534); libc.sethostname(b'', 0)", "system"),
        ("os.setuid(65534); libc.syscall(430, b'tmpfs', 0)", "mount"),
        (
            "os.setuid(65534); u32 = ctypes.c_uint32\n"
            "libc.capset((u32 * 2)(0x20080522), (u32 * 6)(1, 1))",
            "capabilities",
        ),
    ],
)
def test_calls_that_take_a_privilege_are_accesses(service, code, privilege):
    assert objects(alarms(service, code)) == [privilege]


@pytest.mark.slow
def test_files_from_the_end_of_the_last_window_are_still_new(store):
    numbers = "7000, 7300"
    assert not alarms(
        store,
        EARLY_IN_A_WINDOW + EACH.format(numbers, "data", "open(name, 'w').close()") + NEXT_WINDOW,
    )
    assert not alarms(store, EACH.format(numbers, "data", "os.unlink(name)"))

"""Which objects fold into one entry, and which stay apart."""

import random
import string

import pytest

from ebph.model.baselines.access import Access
from ebph.model.baselines.baseline import Baseline
from ebph.model.workloads.lineage import lineage
from tests.accesses import PRIVATE, PUBLIC, WORDS, covers, mkdir, read, shown, taught, write

ALIKE = """
    read /proc/12/task/13/stat /proc/999/task/1000/stat
    read /sys/devices/system/cpu/cpu0/online /sys/devices/system/cpu/cpu11/online
    read /opt/app-1.2.3/conf/a.xml /opt/app-1.10/conf/a.xml
    write /dev/pts/0 /dev/pts/14
    write /var/log/a.log /var/log/a.log.2.gz
    write /var/log/a.log /var/log/a.log-20261225
    write /var/log/a-2026-12-25.log /var/log/a-2027-01-01.log
    write /tmp/#123 /tmp/#98765
    write /tmp/phpA8x3Kq /tmp/phpabcdef
    write /tmp/tmpa8x3kq_z/out /tmp/tmpabcdefgh/out
    run /usr/bin/python3.11 /usr/bin/python3.12
    run /usr/lib/postgresql/15/bin/postgres /usr/lib/postgresql/16/bin/postgres
    run /srv/releases/20261225T1000/app /srv/releases/3f9a8b7/app
    load /usr/lib/libssl.so.3 /usr/lib/libssl.so.4.0.1
    load /usr/lib/libLLVM-15.so.1 /usr/lib/libLLVM-16.so
    load /usr/lib/php/20220829/gd.so /usr/lib/php/20230831/gd.so
    load /lib/_ssl.cpython-311-x86_64-linux-gnu.so /lib/_ssl.cpython-312-x86_64-linux-gnu.so
    load /usr/lib/jvm/java-17-openjdk/libjava.so /usr/lib/jvm/java-21-openjdk/libjava.so
    load /tmp/jna8837123412.tmp /tmp/jna11234.tmp
    load /tmp/_MEIa8X3kq/libz.so /tmp/_MEIabcdef/libz.so
    connect /run/php/php8.2-fpm.sock /run/php/php8.3-fpm.sock
    listen /tmp/ssh-A8x3KqZ1bC/agent.4411 /tmp/ssh-abcdefghij/agent.12345
    listen @0001a @fffff
"""
APART = """
    read /srv/svc1/a.txt /srv/svc2/a.txt
    read /srv/keys/1.key /srv/keys/2.key
    read /proc/self/environ /proc/12/environ
    read /srv/*.txt /srv/a.txt
    read /srv/{n} /srv/1
    write /srv/a.php /srv/b.php
    run /usr/bin/sha1sum /usr/bin/sha256sum
    run /opt/tool1 /opt/tool2
    load /usr/lib/libfoo1.so /usr/lib/libfoo2.so
"""


def pairs(table):
    rows = map(str.split, table.strip().splitlines())
    return [[Access(kind, it, mode=PUBLIC, owner=1) for it in both] for kind, *both in rows]


@pytest.mark.parametrize(("learnt", "later"), pairs(ALIKE), ids=lambda it: it.object)
def test_versions_rotation_and_generated_names_fold(learnt, later):
    assert covers(taught([learnt]), later)


@pytest.mark.parametrize(("learnt", "later"), pairs(APART), ids=lambda it: it.object)
def test_what_a_person_tells_apart_stays_apart(learnt, later):
    assert not covers(taught([learnt]), later)


def test_over_eight_names_fold_and_keep_their_extension():
    photos = [write(f"/srv/up/{word}.jpg") for word in WORDS]
    assert not covers(taught(photos[:8]), photos[9])
    baseline = taught(photos[:9])
    assert shown(baseline, "write") == ["/srv/up/*.jpg"]
    assert baseline.meet(photos[9], 3.0).covers_siblings
    assert not covers(baseline, write("/srv/up/a.php"))
    assert not covers(baseline, write("/srv/up/below/a.jpg"))


@pytest.mark.parametrize("root", ["", "/etc", "/home", "/var/lib", "/tmp", "/home/ann"])
def test_over_eight_folders_fold_but_not_in_the_systems_own(root):
    def learnt(parent):
        return shown(taught(read(f"{parent}/{word}/a.txt") for word in WORDS[:9]), "read")

    assert len(learnt(root)) == 9
    assert learnt(f"{root}/my/site") == [f"{root}/my/site/**/*.txt"]


def test_making_folders_widens_only_where_it_is_a_habit():
    baseline = taught([write("/srv/up/a/ab/x.jpg"), mkdir("/srv/up/a")])
    assert shown(baseline, "write") == ["/srv/up/**/*.jpg", "/srv/up/**/*/"]
    assert covers(baseline, mkdir("/srv/up/f/f0"))
    baseline = taught([mkdir("/run/foo"), write("/run/foo/a"), mkdir("/srv/app/data")])
    assert shown(baseline, "write") == ["/run/foo/", "/run/foo/a", "/srv/app/data/"]


def test_there_is_no_entry_for_reading_what_is_written_or_distributed():
    baseline = taught([read("/srv/a.db"), write("/srv/a.db"), read("/usr/share/a.txt")])
    assert shown(baseline, "read") == []
    assert baseline.meet(read("/usr/lib/python3/random.py"), 3.0).covers_siblings
    assert covers(baseline, read("/usr/lib/python3/token.py"))
    assert not covers(baseline, read("/usr/share/b.txt", owner=33))
    assert not covers(baseline, read("/usr/share/b.txt", PRIVATE))
    assert not covers(baseline, read("/usr/local/etc/server.key"))


def test_a_private_file_is_covered_only_among_private_ones_of_the_same_user():
    assert not covers(taught(read(f"/srv/{it}") for it in WORDS), read("/srv/x", PRIVATE))
    database = taught(read(f"/srv/db/{it}", PRIVATE) for it in WORDS)
    assert shown(database, "read") == ["/srv/db/* {private}"]
    assert covers(database, read("/srv/db/x", PRIVATE))
    assert not covers(database, read("/srv/db/x", PRIVATE, owner=33))


ALPHANUMERIC = string.ascii_letters + string.digits
LOWER = string.ascii_lowercase + string.digits + "_"


@pytest.mark.parametrize(
    ("form", "letters", "length"),
    [
        ("/tmp/php{}", ALPHANUMERIC, 6),
        ("/tmp/tmp.{}", ALPHANUMERIC, 10),
        ("/tmp/upload_{}.bin", LOWER, 8),
        ("/tmp/job-{}/out.txt", LOWER, 8),
        ("/srv/app/state.json.{}", ALPHANUMERIC, 6),
        ("/srv/app/sess_{}", LOWER[:-1], 26),
    ],
)
def test_a_few_random_names_settle_and_many_stay_few_entries(form, letters, length):
    generator = random.Random(1)
    names = [form.format("".join(generator.choices(letters, k=length))) for _ in range(200)]
    baseline = taught(write(name, PRIVATE) for name in names[:6])
    assert all(covers(baseline, write(name, PRIVATE)) for name in names)
    assert len(shown(taught(write(name, PRIVATE) for name in names), "write")) <= 8


def test_a_random_extension_that_happens_to_be_a_word_is_covered_only_after_its_stem():
    generator = random.Random(1)
    names = [f"/srv/out/tmp.{''.join(generator.choices(ALPHANUMERIC, k=6))}" for _ in range(50)]
    baseline = Baseline.from_fields(taught(write(name, PRIVATE) for name in names).to_fields())
    assert covers(baseline, write("/srv/out/tmp.tqwwpa", PRIVATE))
    assert not covers(baseline, write("/srv/out/shell.python", PRIVATE))


def test_programs_get_no_wildcard_and_a_generated_name_folds_on_its_second_sight():
    tools = [Access("run", f"/opt/bin/{word}") for word in WORDS]
    assert not covers(taught(tools[:-1]), tools[-1])
    first, second, third = (Access("run", f"/tmp/go-build{n}/exe") for n in (1234, 5678, 9012))
    assert taught([first]).runnable() == [(first.object, True, "")]
    assert covers(taught([first, second]), third)
    baseline = taught([Access("run", "/usr/bin/python3.11"), Access("run", "/opt/a{*")])
    assert baseline.runnable() == [("/opt/a{*", True, ""), ("/usr/bin/python", False, "")]
    assert taught([Access("run", "/opt/15/bin/db")]).runnable() == [("/opt/", False, "db")]


def test_ports_and_addresses_fold_only_when_they_are_many_or_the_kernel_chose():
    def connects(endpoints):
        return taught(Access("connect", f"tcp {it}") for it in endpoints)

    assert len(shown(connects(f"127.0.0.1:{40000 + n}" for n in range(8)), "connect")) == 8
    assert shown(connects(f"[::1]:{n}" for n in range(9)), "connect") == ["tcp [::1]:*"]
    web = connects(f"8.8.8.{n}:443" for n in range(9))
    assert covers(web, Access("connect", "tcp 9.9.9.9:443"))
    assert not covers(web, Access("connect", "tcp 10.0.0.1:443"))
    assert not covers(web, Access("connect", "tcp 8.8.8.1:22"))
    server = taught([Access("listen", "tcp 0.0.0.0:40001", any_port=True)])
    assert covers(server, Access("listen", "tcp 0.0.0.0:50000", any_port=True))
    assert not covers(server, Access("listen", "tcp 0.0.0.0:40002"))


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("read", "relative"),
        ("read", "/srv/a*b"),
        ("read", "/srv/../a"),
        ("read", "/root/.ssh/*"),
        ("write", "/etc/cron.d/*"),
        ("run", "/usr/bin/*"),
        ("connect", "tcp example:80"),
        ("connect", "tcp 127.0.0.1:65536"),
        ("privilege", "all"),
        ("load", "/" + "a" * 2000),
    ],
    ids=lambda it: it[:20],
)
def test_bad_text_is_refused(kind, text):
    with pytest.raises(ValueError, match=r"\w+ \w+"):
        taught([]).add(kind, text, 2.0)


def test_an_entry_by_hand_covers_what_it_says():
    baseline = taught([])
    for text in ("/srv/1/a.key", "/data/v2/*.csv", "/all/**"):
        baseline.add("read", text, 2.0)
    for access in (read("/srv/1/a.key", PRIVATE), read("/data/v2/a.csv"), read("/all/a/b.c")):
        assert covers(baseline, access)
    assert not covers(baseline, read("/srv/2/a.key"))
    assert baseline.remove("read", "/data/v2/*.csv")
    assert not baseline.remove("read", "/data/v2/*.csv")
    assert not covers(baseline, read("/data/v2/a.csv"))


def test_an_upgraded_tree_keeps_its_lineage():
    assert lineage("/opt/app-1.2/bin/app") == lineage("/opt/app-1.10.3/bin/app")
    assert lineage("/srv/releases/20261225/a.py") == lineage("/srv/releases/3f9a8b7/a.py")
    assert lineage("/srv/svc1/a.py") != lineage("/srv/svc2/a.py")
    assert lineage("/srv/svc-1") != lineage("/srv/svc-2")


def test_a_random_extension_stays_covered_in_a_stored_baseline():
    learnt = taught([write(f"/srv/run/server.pid.A{it}x3Kq") for it in range(10)])
    stored = Baseline.from_fields(learnt.to_fields())
    assert covers(stored, write("/srv/run/server.pid.UpgMve"))
    assert covers(stored, write("/srv/run/server.pid.vzbkq1"))
    assert not covers(stored, write("/srv/run/server.config"))

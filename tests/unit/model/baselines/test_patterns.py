"""Which objects fold into one entry, and which stay apart."""

import random
import stat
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
    run /opt/app-v1/helper /opt/app-v2/helper
    run /opt/app-0123456789ab/helper /opt/app-ba9876543210/helper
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
    read /home/1001/.ssh/id_rsa /home/1002/.ssh/id_rsa
    read /srv/users/1001/.aws/credentials /srv/users/1002/.aws/credentials
    read /etc/fail2ban/fail2ban.conf /etc/security/backdoor.conf
    read /etc/fail2ban/jail.conf /etc/postgres/jail.conf
    write /var/log/fail2ban.log /var/log/kern_log.log
    write /tmp/fail2ban.pid /tmp/backdoor.pid
    read /srv/app/log4j2.xml /srv/app/server.xml
    read /etc/mysql/50-utf8mb4.cnf /etc/mysql/50-udebian.cnf
    read /srv/GeoLite2/a.mmdb /srv/Accounts/a.mmdb
    write /srv/png2html/out /srv/webshell/out
    read /srv/lib/mp3info.ini /srv/lib/mailbox.ini
    write /srv/k8sConfig.yml /srv/malicious.yml
    write /srv/MyAppV2.js /srv/payload.js
    write /srv/i18nData.json /srv/backdoor.json
    write /srv/getHTTPUrl.php /srv/getshell01.php
    read /srv/Base64Url.php /srv/Baseshell.php
    write /srv/A8x3Kq.php /srv/update.php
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
def test_meaningfully_different_names_do_not_fold(learnt, later):
    assert not covers(taught([learnt]), later)


def test_a_mask_from_two_names_covers_one_that_happens_to_be_a_word():
    baseline = taught([write("/srv/A8x3Kq.bin"), write("/srv/z7Rt0P.bin")])
    assert covers(baseline, write("/srv/update.bin"))


def test_no_wildcard_covers_a_write_that_leaves_a_file_setuid():
    baseline = taught([write(f"/srv/up/{word}.bin") for word in WORDS])
    assert not covers(baseline, write("/srv/up/new.bin", PUBLIC | stat.S_ISUID))
    assert covers(baseline, write("/srv/up/new.bin", PUBLIC | stat.S_ISGID))


def test_over_eight_names_fold_and_keep_their_extension():
    photos = [write(f"/srv/up/{word}.jpg") for word in WORDS]
    assert not covers(taught(photos[:8]), photos[9])
    baseline = taught(photos[:9])
    assert shown(baseline, "write") == ["/srv/up/*.jpg"]
    assert baseline.judge(photos[9], 3.0).covers_siblings
    assert not covers(baseline, write("/srv/up/a.php"))
    assert not covers(baseline, write("/srv/up/below/a.jpg"))


@pytest.mark.parametrize("root", ["", "/etc", "/home", "/var/lib", "/tmp", "/home/ann"])
def test_over_eight_folders_fold_but_not_in_the_systems_own(root):
    def learnt(parent):
        return shown(taught(read(f"{parent}/{word}/a.txt") for word in WORDS[:9]), "read")

    assert len(learnt(root)) == 9
    assert learnt(f"{root}/my/site") == [f"{root}/my/site/**/*.txt"]


def test_making_folders_adds_a_wildcard_only_where_many_are_made():
    baseline = taught([write("/srv/up/a/ab/x.jpg"), mkdir("/srv/up/a")])
    assert shown(baseline, "write") == ["/srv/up/{n}/", "/srv/up/{n}/**/*.jpg"]
    assert covers(baseline, mkdir("/srv/up/f"))
    assert covers(baseline, write("/srv/up/f/f0/y.jpg"))
    baseline = taught([mkdir("/run/foo"), write("/run/foo/a"), mkdir("/srv/app/data")])
    assert shown(baseline, "write") == ["/run/foo/", "/run/foo/a", "/srv/app/data/"]


@pytest.mark.parametrize("extension", [".php", ".html", ""])
@pytest.mark.parametrize(
    ("made", "written_in"),
    [
        (["db"], ["cache"]),
        (["db"], ["db"]),
        (["3f"], ["3f", "cache"]),
        (["2027"], ["2027", "cache"]),
        (["tmpa8x3kq_z"], ["tmpa8x3kq_z", "cache"]),
        (["cache", "logs", "db", "tmp", "sessions"], ["cache", "tmp"]),
    ],
    ids=str,
)
def test_making_some_folders_covers_no_files_in_their_neighbours(made, written_in, extension):
    history = [mkdir(f"/srv/app/{name}") for name in made]
    history += [write(f"/srv/app/{name}/config{extension}") for name in written_in]
    for order in (history, history[::-1]):
        assert not covers(taught(order), write(f"/srv/app/www/shell{extension}"))
        assert not covers(taught(order), write(f"/srv/app/shell{extension}"))


@pytest.mark.parametrize(
    ("made", "later"),
    [(["2026"], "2027/01"), (["3f"], "ab"), (["tmpa8x3kq_z"], "tmpabcdefgh"), (WORDS[:5], "zoo")],
    ids=str,
)
def test_making_folders_covers_others_like_them(made, later):
    history = [mkdir(f"/srv/up/{name}") for name in made]
    history += [write(f"/srv/up/{name}/x.jpg") for name in made]
    for order in (history, history[::-1]):
        assert covers(taught(order), write(f"/srv/up/{later}/y.jpg"))
        assert not covers(taught(order), write(f"/srv/up/{later}/y.php"))


def test_there_is_no_entry_for_reading_what_is_written_or_distributed():
    baseline = taught([read("/srv/a.db"), write("/srv/a.db"), read("/usr/share/a.txt")])
    assert shown(baseline, "read") == []
    assert baseline.judge(read("/usr/lib/python3/random.py"), 3.0).covers_siblings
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


def test_programs_get_no_wildcard_and_a_generated_name_folds_when_a_second_one_is_run():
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
    assert not covers(connects(f"[::1]:{n}" for n in range(32)), Access("connect", "tcp [::1]:99"))
    assert shown(connects(f"[::1]:{n}" for n in range(33)), "connect") == ["tcp [::1]:*"]
    passive = connects(f"10.0.0.1:{40000 + n}" for n in range(33))
    assert shown(passive, "connect") == ["tcp 10.0.0.1:{high}"]
    assert covers(passive, Access("connect", "tcp 10.0.0.1:50000"))
    assert not covers(passive, Access("connect", "tcp 10.0.0.1:22"))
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


KEYS = "/etc/letsencrypt/archive/site"
WRITTEN = f"""
    read {KEYS}/privkey{{n}}.pem {KEYS}/privkey5.pem {KEYS}/privkey.pem
    read {KEYS}/privkey{{n}}.pem {KEYS}/privkey12.pem {KEYS}2/privkey5.pem
    read /run/secrets/token-{{n}} /run/secrets/token-7 /run/secrets/token-admin
    read /home/{{n}}/.ssh/id_rsa /home/1005/.ssh/id_rsa /home/alice/.ssh/id_rsa
    read /srv/2027/data{{n}}.db /srv/2027/data3.db /srv/2028/data3.db
    read /srv/site{{n}}/*.log /srv/site2/a.log /srv/site2/a.key
    read /srv/site{{n}}/** /srv/site2/a/b.c /srv/site2/a/id_rsa
    write /etc/systemd/system/snap-{{n}}.mount /etc/systemd/system/snap-7.mount /etc/cron.d/7
    write /srv/up/img{{4}}.png /srv/up/imgab_1.png /srv/up/imgab_12.png
    run /opt/tool{{n}}/bin/x /opt/tool2/bin/x /opt/tools/bin/x
    load /opt/libfoo.so.{{n}} /opt/libfoo.so.1.2.3 /opt/libfoo.so.x
    connect /run/app{{n}}.sock /run/app3.sock /run/appx.sock
"""


@pytest.mark.parametrize("row", WRITTEN.strip().splitlines(), ids=lambda it: it.split()[2])
def test_a_placeholder_by_hand_covers_just_what_it_spells(row):
    kind, text, meant, other = row.split()
    baseline, mode = taught([]), PUBLIC if "*" in text else PRIVATE
    baseline.add(kind, text, 2.0)
    baseline = Baseline.from_fields(baseline.to_fields())
    assert shown(baseline, kind) == [text]
    assert baseline.covers(Access(kind, meant, mode=mode, owner=33))
    assert not baseline.covers(Access(kind, other, mode=mode, owner=33))
    assert baseline.remove(kind, text)
    assert not baseline.covers(Access(kind, meant, mode=mode, owner=33))


@pytest.mark.parametrize("name", ["1-" * 127, "1" * 255, "abcd1." * 42])
def test_no_name_makes_a_placeholder_by_hand_slow(name):
    baseline = taught([])
    baseline.add("read", "/{n}-{n}-{n}-{n}" * 3 + "/x", 2.0)
    assert not baseline.covers(read(f"/{name[:-1]}1" * 3 + "/y"))
    with pytest.raises(ValueError, match="at most 4 placeholders"):
        baseline.add("read", "/{n}" + "-{n}" * 4, 2.0)


def test_the_next_version_of_a_tree_may_run_its_own_programs():
    first = Baseline("/tmp/app-v1/svc", "tree", 0.0)
    for access in (Access("run", "/tmp/app-v1/helper"), read("/tmp/app-v1/conf.ini")):
        first.judge(access, 1.0)
    second = first.for_next_version("/tmp/app-v2/svc")
    assert {it.path for it in second.runnable()} == {"/tmp/app-v2/helper", "/tmp/app-v2/svc"}
    assert second.covers(read("/tmp/app-v2/conf.ini"))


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

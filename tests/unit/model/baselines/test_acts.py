"""Sensitive acts and bursts, and the kernel side's part in them."""

import stat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ebph.kernel.layout import CONSTANTS, ENUMS
from ebph.model.baselines import bursts, persistence
from ebph.model.baselines.access import Access
from ebph.model.baselines.acts import ACTS
from ebph.model.baselines.baseline import Baseline
from ebph.model.baselines.bursts import Burst
from ebph.model.baselines.patterns.privileges import PRIVILEGES
from ebph.model.baselines.places import GUARDED_NAMES, SECRET_CLUES, File
from ebph.model.findings.sensitive import (
    LOG_CLUE,
    Deed,
    Person,
    act_in_login,
    is_harmless_burst,
    is_housekeeping,
)

FILE, FOLDER = stat.S_IFREG | 0o600, stat.S_IFDIR | 0o755
ALICE = Person(1000, "/home/alice", acting_home="/root")
FOLDERS = """/etc /etc/ssh /etc/cron.d /etc/systemd/system /home/bob/.config/systemd/user/a.d /srv
    /var/spool/cron/atjobs /var/spool/at /var/log /home/bob/.ssh /home/bob/.aws /etc/ssl/private
    /usr/lib/python3/dist-packages /proc/sys/kernel /proc/7 /run/secrets /etc/modprobe.d"""
NAMES = """a a.conf a.service a.pth a.key a.pem a.lock a0000101c0ffee passwd shadow group id_rsa
    .env .bashrc .netrc crontab sitecustomize.py release_agent core_pattern environ token.json
    modules sshd_config rc authorized_keys cron.hourly a.service.d .ssh systemd"""
paths = st.builds("{}/{}".format, *(st.sampled_from(it.split()) for it in (FOLDERS, NAMES)))


def write(path, mode=FILE, **facts):
    return Access("write", path, mode=mode, **facts)


@pytest.mark.parametrize(
    ("access", "act"),
    [
        (write("/etc/systemd/system/a.service.d", FOLDER, moved_in=True), "unit"),
        (write("/etc/systemd/system/a.service.d", FOLDER, made_folder=True), None),
        (write("/etc/cron.hourly", stat.S_IFLNK | 0o777), "cron"),
        (write("/home/bob/.ssh", FOLDER, moved_in=True), "ssh key"),
        (write("/var/spool/cron/atjobs/a0000101c0ffee", created=True), "cron"),
        (write("/var/spool/cron/atjobs/a0000101c0ffee"), None),
        (write("/opt/v/lib/python3.13/site-packages/a.pth"), "python hook"),
        (write("/opt/v/lib/python3.13/site-packages/distutils-precedence.pth"), None),
        (write("/srv/models/a.pth"), None),
        (write("/etc/python3.13/sitecustomize.py"), "python hook"),
        (write("/etc/modules-load.d/a.conf"), "module list"),
        (write("/srv/modules"), None),
        (Access("read", "/etc/shadow", mode=FILE), "passwords"),
        (Access("read", "/root/.ssh/id_rsa", mode=FILE), "secret"),
        (Access("read", "/root/.bash_history", mode=FILE), None),
        (Access("read", "/home/alice/.ssh/id_rsa", mode=FILE), None),
        (Access("read", "/proc/7/environ", mode=FILE), None),
        (Access("read", "/proc/7/mem", mode=FILE), "secret"),
        (write("/etc/cron.d/.job.swp"), None),
        (Access("read", "/dev/sda", mode=stat.S_IFBLK | 0o660), "disk"),
        (Access("privilege", "keyring"), None),
    ],
)
def test_acts_in_a_login(access, act):
    assert act_in_login(Deed(access), ALICE) == act


@given(paths, st.sampled_from(["read", "write"]), st.sampled_from([FILE, FOLDER]))
def test_the_kernel_side_sends_every_act_of_a_login(path, kind, mode):
    is_write = kind == "write"
    access = Access(kind, path, mode=mode, emptied=is_write, moved_in=is_write)
    clues = (*persistence.PLACE_CLUES, LOG_CLUE) if is_write else SECRET_CLUES
    assert all(it[0] in "/." for it in clues)
    if act := act_in_login(Deed(access), ALICE):
        assert act in ACTS
        assert any(it in path for it in clues)


@given(paths)
def test_no_place_passes_for_its_siblings(path):
    file = File(write(path, created=True))
    sibling = File(write(f"{file.folder}/other{file.extension}", created=True))
    if sibling.is_like_siblings() and file.persistence() != sibling.persistence():
        assert file.name.startswith(GUARDED_NAMES)


def test_the_kernel_side_has_the_same_levels_and_names():
    levels = tuple(CONSTANTS["LEAST_BURST"] << it for it in range(CONSTANTS["BURST_LEVELS"]))
    assert levels == bursts.LEVELS
    assert [f"burst_{it}" for it in bursts.SORTS] == ENUMS["burst_sort"]
    assert {*PRIVILEGES, "exec"} == {it.replace("_", " ") for it in ENUMS["privilege"]}


@given(st.lists(st.sampled_from(bursts.LEVELS)), st.sampled_from(bursts.LEVELS))
def test_a_burst_is_a_finding_only_far_above_the_highest_that_was_learnt(learnt, level):
    baseline = Baseline("a", "unit", 0)
    assert all(baseline.screen_burst(Burst("remove", it), 1) for it in learnt)
    baseline.normalize(2)
    baseline = Baseline.from_fields(baseline.to_fields())
    assert baseline.screen_burst(Burst("remove", level), 3) == (level <= 4 * max([10, *learnt]))
    assert baseline.screen_burst(Burst("read", level), 3) == (level < 160)
    assert len(baseline.entries()) == bool(learnt)


def test_a_baseline_of_an_earlier_release_first_learns_what_that_never_saw():
    old = Baseline("a", "unit", 0)
    old.lock(1)
    fields = old.to_fields()
    del fields["caught_up"]
    baseline = Baseline.from_fields(fields)
    assert baseline.judge(Access("privilege", "keyring"), 2).outcome == "learnt"
    assert baseline.judge(Access("privilege", "ptrace"), 2).outcome == "new"
    assert baseline.screen_burst(Burst("read", 640), 2)
    baseline.advance(100, 60, alive=60, starts=0)
    assert baseline.judge(Access("privilege", "perf"), 101).outcome == "new"
    assert not baseline.screen_burst(Burst("remove", 640), 101)


def test_a_users_service_manager_may_try_privileges_but_its_links_count():
    manager, link = "/usr/lib/systemd/systemd", write("/home/a/.config/systemd/user/a.service")
    assert is_housekeeping(Deed(Access("privilege", "bpf", refused=True), manager), 1000)
    assert not is_housekeeping(Deed(link, manager), 1000)
    assert not is_housekeeping(Deed(Access("privilege", "bpf"), "/home/a/systemd"), 1000)


@pytest.mark.parametrize(
    ("uid", "has_shell", "act"),
    [(1000, True, "system login"), (1000, False, "system shell"), (110, True, "system shell")],
)
def test_only_su_to_an_account_with_a_shell_can_become_a_habit(uid, has_shell, act):
    shell = Deed(Access("run", "/usr/bin/bash", user=110), arguments=["-bash"])
    assert act_in_login(shell, Person(uid, "/h", True, acting_has_shell=has_shell)) == act


@pytest.mark.parametrize(
    ("sort", "path", "program", "is_harmless"),
    [
        ("rewrite", "/var/lib/postgresql/15/base/5/1", "/usr/lib/postgresql/bin/postgres", True),
        ("remove", "/var/lib/postgresql/15/base/5/1", "/usr/bin/rm", False),
        ("read", "/srv/www/a.png", "/usr/sbin/apache2", True),
        ("rewrite", "/srv/www/a.png", "/usr/sbin/apache2", False),
        ("read", "/srv/www/a.csv", "/usr/sbin/apache2", False),
        ("remove", "/var/cache/app/a", "/usr/bin/python3", True),
        ("remove", "/srv/app/cache.db", "/usr/bin/python3", False),
    ],
)
def test_harmless_bursts(sort, path, program, is_harmless):
    example = Access("read", path, mode=stat.S_IFREG | 0o644)
    assert is_harmless_burst(Burst(sort, 160), example, program) == is_harmless

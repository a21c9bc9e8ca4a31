"""When a kind is learnt, watched or open, and what becomes of departures."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ebph.model.baselines import signs
from ebph.model.baselines.access import KINDS, Access
from ebph.model.baselines.baseline import Baseline
from ebph.model.baselines.departures import MAX_ALIKE, MAX_DEPARTURES
from ebph.model.baselines.patterns import MAX_ENTRIES
from ebph.model.baselines.signs import is_log_rotation
from tests.accesses import FOLDER, PRIVATE, PUBLIC, covers, mkdir, read, shown, taught, write

WAIT = 10
SHELL = Access("run", "/usr/bin/dash")


def word(number):
    return "".join(chr(ord("g") + int(digit)) for digit in str(number))


def peer(number):
    return Access("connect", f"tcp 10.0.{number // 256}.{number % 256}:80")


@pytest.fixture
def baseline():
    return Baseline("app.service", "unit", 0.0)


def test_each_kind_is_watched_a_wait_after_its_last_new_access(baseline):
    assert baseline.judge(SHELL, 4.0).outcome == "learnt"
    assert baseline.advance(9.0, WAIT, alive=9, starts=1) == []
    assert baseline.waits_for("run", 9.0, WAIT) == "It is watched after 5 s more with nothing new."
    assert baseline.judge(SHELL, 9.5).outcome == "covered"
    assert [kind for kind, _ in baseline.advance(10.0, WAIT, alive=1, starts=0)] == list(KINDS[1:])
    assert baseline.advance(14.0, WAIT, alive=4, starts=0) == [("run", "watching")]


def test_a_short_job_must_start_three_times_more(baseline):
    baseline.judge(SHELL, 0.0)
    for run in (1, 2, 3):
        baseline.advance(100.0 * run, WAIT, alive=0.1, starts=1)
    assert baseline.status("run") == "learning"
    assert "or 1 more start," in baseline.waits_for("run", 300.0, WAIT)
    assert ("run", "watching") in baseline.advance(400.0, WAIT, alive=0.1, starts=1)


@pytest.mark.parametrize("step", [-1e6, 1e6])
def test_a_step_of_the_clock_neither_ends_nor_stalls_a_wait(baseline, step):
    baseline.judge(SHELL, 0.0)
    baseline.advance(1.0, WAIT, alive=1, starts=0)
    assert baseline.advance(step, WAIT, alive=1, starts=0) == []
    baseline.advance(step + WAIT, WAIT, alive=WAIT, starts=0)
    assert baseline.status("run") == "watching"


@given(st.lists(st.tuples(st.floats(0, 3 * WAIT), st.booleans()), max_size=40))
def test_a_kind_is_never_watched_early_and_then_learns_nothing(steps):
    baseline, now, last_new = Baseline("app.service", "unit", 0.0), 0.0, 0.0
    for number, (seconds, is_new) in enumerate(steps):
        now += seconds
        if ("connect", "watching") in baseline.advance(now, WAIT, alive=seconds, starts=0):
            assert now - last_new >= WAIT
        if is_new:
            expected = {"learning": "learnt", "watching": "new"}[baseline.status("connect")]
            assert baseline.judge(peer(number), now).outcome == expected
            last_new = now


def grow(baseline, per_second, seconds):
    number = 0
    for now in range(seconds):
        for _ in range(per_second(now)):
            baseline.judge(peer(number := number + 1), now)
        baseline.advance(now + 1, 2, alive=1, starts=0)
    return baseline.status("connect")


def test_steady_growth_opens_a_kind(baseline):
    assert grow(baseline, lambda _: 5, 40) == "open"
    assert baseline.judge(peer(9999), 41.0).outcome == "unchecked"
    assert shown(baseline, "connect") == []


def test_a_slow_start_under_a_short_wait_does_not(baseline):
    assert grow(baseline, lambda now: 30 // (now + 1) + (now < 120), 130) == "watching"


def test_passing_the_limit_opens_a_kind_until_it_is_tolerized(baseline):
    for number in range(MAX_ENTRIES["connect"] + 1):
        baseline.judge(peer(number), 1.0)
    assert baseline.advance(1.0, WAIT, alive=1, starts=0) == [("connect", "open")]
    baseline.lock(2.0)
    assert (baseline.status("connect"), baseline.status("run")) == ("open", "locked")
    baseline.unlock(3.0)
    assert baseline.status("run") == "watching"
    baseline.tolerize(4.0)
    assert {baseline.status(kind) for kind in KINDS} == {"learning"}


def test_a_crawlers_reads_open_unless_it_is_watched_or_made_the_folders(baseline):
    watched, maker = taught([]), Baseline("maker", "tree", 0.0)
    maker.judge(mkdir("/srv/jobs/1"), 1.0)
    for number in range(1200):
        baseline.judge(read(f"/usr/share/{word(number)}", FOLDER), 1.0)
        watched.judge(read(f"/usr/share/{word(number)}", FOLDER), 1.0)
        maker.judge(read(f"/srv/jobs/{number}", FOLDER), 1.0)
    statuses = [it.status("read") for it in (baseline, watched, maker)]
    assert statuses == ["open", "watching", "learning"]


def test_missed_accesses_restart_the_wait_and_thousands_of_reads_open(baseline):
    baseline.missed("write", 10_000, 9.0)
    baseline.missed("read", 10_000, 9.0)
    baseline.advance(10.0, WAIT, alive=10, starts=0)
    baseline.missed("run", 10_000, 10.0)
    statuses = [baseline.status(kind) for kind in ("write", "read", "run")]
    assert statuses == ["learning", "open", "watching"]


def test_a_departure_is_reported_once_and_taught_only_by_accept():
    baseline, secret = taught([]), read("/srv/12/db.txt", PRIVATE, owner=33)
    baseline.lock(2.0)
    assert baseline.judge(secret, 3.0)[:2] == ("new", "high")
    baseline.departures.note_incident(secret, 7)
    baseline.departures.count_repeats(secret, 5, 4.0)
    assert baseline.judge(secret, 5.0).outcome == "repeat"
    (departure,) = baseline.departures
    assert (departure.count, departure.incident, departure.last_time) == (7, 7, 5.0)
    baseline.accept([Access("read", secret.object)], 6.0)
    assert covers(baseline, secret)
    assert list(baseline.departures) == []


@pytest.mark.parametrize("path", ["/srv/a.txt", "/srv/12/a.txt", "/srv/a.log.1", "/x/cron.d/a"])
def test_accept_needs_no_departure(path):
    baseline = taught([])
    baseline.accept([Access("write", path)], 3.0)
    assert covers(baseline, write(path, PRIVATE, owner=33))
    assert shown(baseline, "write") == [path]


@pytest.mark.parametrize(
    "access",
    [
        read("/home/{}/.ssh/id_rsa", PRIVATE),
        read("/srv/keys/{}.key"),
        write("/home/{}/.ssh/authorized_keys"),
        Access("run", "memfd:{}", memfd=True),
    ],
    ids=lambda it: it.object,
)
def test_no_high_departure_is_counted_under_another(access):
    baseline = taught([])
    accesses = [access._replace(object=access.object.format(n)) for n in range(1001, 1020)]
    assert {baseline.judge(it, 3.0)[:2] for it in accesses} == {("new", "high")}


ATTEMPTS = [
    read("/srv/tls.key", PRIVATE),
    read("/srv/notes.txt", PRIVATE),
    write("/srv/www/index.php"),
    Access("run", "/usr/bin/id"),
    Access("connect", "/run/docker.sock"),
    Access("listen", "tcp 0.0.0.0:80"),
    Access("privilege", "root"),
]


@pytest.mark.parametrize("access", ATTEMPTS, ids=lambda it: it.object)
@pytest.mark.parametrize("how", ["learnt", "reported", "accepted", "added"])
def test_having_been_refused_allows_nothing(access, how):
    refused = access._replace(refused=True)
    baseline = taught([refused] if how == "learnt" else [])
    baseline.judge(refused, 3.0)
    if how == "accepted":
        baseline.accept([Access(*refused[:3])], 3.0)
    if how == "added":
        baseline.add(access.kind, f"{access.object} {{refused}}", 3.0)
    baseline = Baseline.from_fields(baseline.to_fields())
    assert baseline.judge(refused, 4.0).outcome == ("repeat" if how == "reported" else "covered")
    assert baseline.runnable() == []
    assert baseline.judge(access, 4.0).outcome == "new"


def test_a_set_id_bit_is_no_repeat_of_a_write():
    baseline = taught([])
    modes = PUBLIC, PUBLIC | 0o111, PUBLIC | 0o4111
    outcomes = [baseline.judge(write("/srv/x", mode), 3.0).outcome for mode in modes]
    assert outcomes == ["new", "repeat", "new"]


def crawler():
    baseline = Baseline("app.service", "unit", 0.0)
    baseline.missed("read", 10_000, 1.0)
    return baseline


def test_a_merge_never_ends_the_checking_of_a_kind(baseline):
    for one, other in (
        (taught([read("/srv/a")]), crawler()),
        (crawler(), taught([read("/srv/a")])),
    ):
        one.merge(other)
        assert (one.status("read"), shown(one, "read")) == ("watching", ["/srv/a"])
    baseline.merge(crawler())
    assert baseline.status("read") == "learning"


def test_a_merge_that_does_not_fit_changes_nothing():
    most = MAX_ENTRIES["connect"]
    one, *others = (taught(map(peer, range(n * most, (n + 1) * most))) for n in range(3))
    one.merge(others[0])
    before = one.to_fields()
    with pytest.raises(ValueError, match="more than 1,000 entries for connect"):
        one.merge(others[1])
    assert one.to_fields() == before


def test_departures_are_bounded_and_low_severity_ones_are_evicted_first():
    baseline = taught([])
    for number in range(20):
        baseline.judge(write(f"/tmp/{10_000 + number}.php"), 3.0)
    assert [it.has_others for it in baseline.departures] == [False] * (MAX_ALIKE - 1) + [True]
    baseline.judge(read("/etc/shadow"), 3.0)
    for number in range(MAX_DEPARTURES + 9):
        assert baseline.judge(read(f"/srv/{word(number)}"), 4.0).outcome == "new"
    reads = [it.object for it in baseline.departures if it.kind == "read"]
    assert len(reads) <= MAX_DEPARTURES
    assert len(reads) + baseline.departures.evicted == MAX_DEPARTURES + 10
    newest = range(baseline.departures.evicted, MAX_DEPARTURES + 9)
    assert reads == ["/etc/shadow", *(f"/srv/{word(number)}" for number in newest)]
    assert baseline.judge(read("/etc/shadow"), 5.0).outcome == "repeat"


@pytest.mark.parametrize(
    ("access", "rule"),
    [
        (Access("run", "memfd:x", memfd=True, deleted=True), signs.MEMFD),
        (Access("run", "/srv/x", deleted=True), signs.DELETED),
        (Access("run", "/tmp/x", shared_folder=True), signs.SHARED_FOLDER),
        (SHELL._replace(network_input=True), signs.NETWORK_SHELL),
        (write("/tmp/decoy/.ssh/authorized_keys"), signs.PERSISTENCE),
        (write("/var/spool/cron/crontabs/root"), signs.PERSISTENCE),
    ],
)
def test_the_first_minute_is_reported_while_learning_and_taught_by_accept(baseline, access, rule):
    baseline.judge(SHELL, 0.0)
    baseline.seed(access, 0.0)
    assert baseline.judge(access, 1.0)[:3] == ("new", rule.severity, rule)
    assert baseline.judge(access, 2.0).outcome == "repeat"
    baseline.accept([Access(access.kind, access.object)], 3.0)
    assert covers(baseline, access)


@pytest.mark.parametrize(
    "access",
    [
        mkdir("/etc/cron.d"),
        write("/etc/cron.d/job.lock"),
        write("/etc/cron.d/job", removed=True),
        write("/run/systemd/system/state"),
        Access("run", "/usr/sbin/sshd", network_input=True),
    ],
)
def test_routine_accesses_match_no_first_minute_rule(access):
    assert signs.first_minute(access) is None


def test_what_is_covered_waives_no_rule_but_a_program_may_outlive_its_file():
    job, server = write("/etc/cron.d/job"), Access("run", "/usr/sbin/server")
    baseline = taught([job._replace(removed=True), server])
    baseline.accept([SHELL], 3.0)
    assert not covers(baseline, job)
    assert not covers(baseline, SHELL._replace(network_input=True))
    assert covers(baseline, server._replace(deleted=True))


@pytest.mark.parametrize(
    ("access", "severity"),
    [
        (SHELL, "high"),
        (Access("privilege", "ptrace"), "high"),
        (read("/srv/tls.key"), "high"),
        (read("/proc/7/environ", PRIVATE), "high"),
        (Access("run", "/usr/bin/id"), "medium"),
        (write("/srv/a.php"), "medium"),
        (read("/srv/a.txt", PRIVATE), "medium"),
        (read("/srv/api_key.txt"), "medium"),
        (read("/srv/a.txt", PUBLIC, refused=True), "medium"),
        (read("/srv/a.txt"), "low"),
        (read("/etc/ssl/certs/root.pem"), "low"),
    ],
)
def test_severity(access, severity):
    assert signs.severity_of(access) == severity


def test_the_version_stays_while_nothing_is_worth_saving():
    baseline = taught([SHELL])
    version = baseline.version
    baseline.judge(SHELL, 5.0)
    baseline.advance(6.0, WAIT, alive=1, starts=0)
    assert baseline.version == version
    baseline.judge(SHELL, 5000.0)
    assert baseline.version > version
    assert baseline.entries()[0][2:] == (1.0, 5000.0)


def test_a_copy_keeps_what_was_learnt_and_a_reset_forgets_it():
    baseline = taught([SHELL])
    baseline.judge(peer(1), 3.0)
    copy = baseline.copy_as("next.service")
    baseline.reset(4.0)
    assert (copy.name, shown(copy, "run")) == ("next.service", [SHELL.object])
    assert list(copy.departures) == []
    assert (copy.history("run", 9.0), baseline.history("run", 9.0)) == (9.0, 5.0)
    assert (baseline.entries(), list(baseline.departures)) == ([], [])
    assert (copy.status("run"), baseline.status("run")) == ("watching", "learning")


def test_only_roots_logrotate_in_the_folder_of_logs_is_rotation():
    rotated = write("/var/log/dpkg.log.1.gz")
    assert is_log_rotation("/usr/sbin/logrotate", 0, rotated)
    assert not is_log_rotation("/tmp/logrotate", 0, rotated)
    assert not is_log_rotation("/usr/sbin/logrotate", 33, rotated)
    for other in (
        write("/etc/cron.d/x"),
        rotated._replace(refused=True),
        rotated._replace(kind="run"),
    ):
        assert not is_log_rotation("/usr/sbin/logrotate", 0, other)

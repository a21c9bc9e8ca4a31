"""Which findings make one incident, and when it is reported."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ebph.kernel.layout import CONSTANTS
from ebph.model.findings.digests import DAY
from ebph.model.findings.members import MAX_PIDS
from ebph.model.findings.severity import of_call
from ebph.model.grouping import END_AFTER_QUIET, MAX_ACTIVE, MAX_CHAINS, SECOND
from ebph.model.incident import MAX_ACCESSES, SEVERITIES, NewAccess, RunContext, rank
from ebph.model.workloads.logins import Session
from tests.incidents import (
    SERVING,
    WATCHED,
    access,
    execute,
    feed,
    flagged,
    new_grouping,
    source,
)
from tests.unit.model.test_eviction import FLOODS


def test_a_process_and_its_descendants_share_an_incident_within_one_profile():
    grouping = new_grouping()
    first = feed(grouping, flagged("getpid", pid=10))
    assert feed(grouping, flagged(pid=11, ppid=10)) is first
    assert feed(grouping, flagged(pid=12, ppid=11)) is first
    assert feed(grouping, flagged(pid=20)) is not first
    assert feed(grouping, flagged(pid=13, ppid=10), "another") is not first
    assert grouping.pids_of(first.id) == {10, 11, 12}


def test_a_chain_crosses_execs_but_not_workers_workloads_or_a_quiet_period():
    grouping = new_grouping()
    chain = feed(grouping, flagged("memfd_create"), "httpd", around=WATCHED, known=SERVING)
    assert access(grouping, "run", "/bin/sh", "high", pid=11, ppid=10, profile="sh") is chain
    assert feed(grouping, flagged(pid=11, ppid=10), "sh", around=WATCHED) is chain
    assert access(grouping, "run", "/bin/id", "medium", pid=12, ppid=11, profile="id") is chain
    assert access(grouping, "write", "/a", "medium") is chain
    assert (list(chain.new_pairs), chain.new_calls) == (["httpd", "sh"], ["memfd_create"])
    assert access(grouping, "write", "/a", "medium", pid=20) is not chain
    elsewhere = WATCHED._replace(workload="other")
    assert access(grouping, "write", "/a", "medium", pid=12, around=elsewhere) is not chain
    assert access(grouping, "write", "/a", "medium", time=END_AFTER_QUIET + 1) is not chain


def test_an_unreported_incident_becomes_the_lead_up_of_a_more_severe_finding():
    grouping = new_grouping()
    low = feed(grouping, flagged(), "httpd", around=WATCHED)
    severe = access(grouping, "run", "/bin/sh", "high", pid=11, ppid=10, time=5, profile="sh")
    assert list(grouping.active.values()) == [severe] == [low]
    assert (severe.severity, severe.first.pid, severe.first.time) == ("high", 11, 5)
    assert (severe.source.profile, list(severe.new_pairs)) == ("sh", ["httpd"])
    assert feed(grouping, flagged(pid=20), "httpd", around=WATCHED).shown_id != severe.id


def test_a_reported_medium_chain_that_turns_high_does_so_once():
    grouping = new_grouping()
    medium = access(grouping, "write", "/a", "medium")
    grouping.advance(SECOND)
    of_child = access(grouping, "connect", "tcp 192.0.2.1:1", "high", pid=11, ppid=10, time=SECOND)
    assert of_child is not medium
    assert access(grouping, "read", "/etc/shadow", "high", time=SECOND) is of_child


def test_workers_that_share_only_low_findings_have_their_own_severe_incidents():
    grouping = new_grouping()
    feed(grouping, flagged(), around=WATCHED)
    grouping.advance(SECOND)
    one, other = (
        access(grouping, "read", "/etc/shadow", "high", pid=pid, ppid=10, time=SECOND)
        for pid in (11, 12)
    )
    assert one is not other


def test_an_exec_after_a_reported_incident_has_its_own():
    grouping = new_grouping()
    low = feed(grouping, flagged())
    grouping.advance(SECOND)
    severe = execute(grouping, "/bin/sh", pid=11, ppid=10, time=SECOND)
    assert (low.severity, low.programs) == ("low", [])
    assert (severe.severity, severe.first.pid, severe.first.time) == ("medium", 11, SECOND)


steps = st.tuples(
    st.sampled_from(["read", "read", "getpid", "connect"]),
    st.integers(10, 13),
    st.sampled_from(["a", "b"]),
    st.sampled_from([0, SECOND // 10, SECOND, 11 * SECOND]),
)


@given(st.lists(steps))
def test_a_reported_incident_never_changes_and_no_finding_is_lost_or_downgraded(steps):
    grouping, now, reported, totals = new_grouping(), 0, {}, {}

    def file(reports):
        for incident, action, event, _ in reports:
            facts = incident.severity, incident.first
            assert (event == "incident") == (action == "keep" and incident.id not in reported)
            if action == "keep":
                assert reported.setdefault(incident.id, facts) == facts
                totals[incident.id] = incident.anomalies
            elif action == "fold":
                assert reported[incident.shown_id][0] == incident.severity == "low"
                totals[incident.shown_id] += incident.anomalies

    for name, pid, profile, pause in steps:
        now += pause
        file(grouping.advance(now))
        call, whose = flagged(name, pid=pid, ppid=pid - 1, time=now), {"is_locked": True}
        incident = feed(grouping, call, profile, around=WATCHED, **whose)
        assert rank(incident.severity) >= rank(of_call(call, source(**whose)))
    file(grouping.end(*grouping.active))
    assert sum(totals.values()) == len(steps)
    assert sum(severity == "low" for severity, _ in reported.values()) <= 2


def test_a_programs_low_incidents_fold_into_one_a_day():
    grouping, reports = new_grouping(), []
    for hour in (0, 1, 23, 25, 26):
        incident = feed(grouping, flagged(pid=10 + hour, time=hour * DAY // 24))
        reports += grouping.end(incident.id)
    seen = [(it.action, it.incident.shown_id, it.incident.times) for it in reports]
    assert seen == [("keep", 1, 1), ("fold", 1, 1), ("fold", 1, 1), ("keep", 4, 1), ("fold", 4, 1)]
    assert grouping.pids_of(1) == {10, 11, 33}


def test_harmless_reads_fold_only_within_their_workload():
    grouping = new_grouping()
    digest = feed(grouping, flagged(), around=WATCHED)
    assert access(grouping, "read", "/a", "low").shown_id == digest.id
    elsewhere = WATCHED._replace(workload="other")
    assert access(grouping, "read", "/a", "low", pid=11, around=elsewhere).shown_id != digest.id


def test_low_findings_do_not_keep_a_severe_incident_active():
    grouping = new_grouping()
    severe = feed(grouping, flagged("connect"))
    joined = [feed(grouping, flagged(time=second * SECOND)) is severe for second in (5, 10, 15)]
    assert joined == [True, True, False]


def test_quiet_ends_an_incident_unless_a_process_is_held():
    assert CONSTANTS["INCIDENT_GAP_SECONDS"] * SECOND == END_AFTER_QUIET
    grouping = new_grouping()
    first = feed(grouping, flagged())
    assert feed(grouping, flagged(time=END_AFTER_QUIET)) is first
    first.add_response("delay (enforce)", END_AFTER_QUIET, 60 * SECOND)
    last_moment = 60 * SECOND + 2 * END_AFTER_QUIET
    assert not any(report.ended for report in grouping.advance(last_moment))
    assert [report.ended for report in grouping.advance(last_moment + 1)] == [True]


def test_an_incident_is_announced_within_two_seconds_and_again_only_with_news():
    grouping, events, names = new_grouping(), [], {0: "connect", 30: "getpid", 40: "ptrace"}
    for tenth in range(60):
        now = tenth * SECOND // 10
        feed(grouping, flagged(names.get(tenth, "read"), time=now))
        events += [(tenth, report.event) for report in grouping.advance(now)]
    assert events == [(16, "incident"), (40, "incident_update")]


@given(st.lists(st.tuples(st.sampled_from(SEVERITIES), st.integers(2, 20), st.integers(1, 80))))
def test_a_flood_of_accesses_is_bounded_and_counted(runs):
    grouping, total = new_grouping(), 0
    for level, pid, count in runs:
        for _ in range(count):
            total += 1
            assert rank(access(grouping, "read", f"/{total}", level, pid).severity) >= rank(level)
    incidents = grouping.active.values()
    assert len(incidents) <= MAX_CHAINS + len(SEVERITIES) - 1
    assert sum(incident.access_count for incident in incidents) == total
    for incident in incidents:
        assert len(incident.accesses) == min(incident.access_count, MAX_ACCESSES)
        assert ("accesses" in incident.cut) == (incident.access_count > MAX_ACCESSES)


def test_the_oldest_incidents_end_when_too_many_are_active():
    grouping = new_grouping()
    oldest = [feed(grouping, flagged("getpid", pid=10 + each)) for each in range(MAX_ACTIVE)]
    reports = grouping.add_call(flagged("getpid", pid=2), source()).cut_short
    assert [report.incident for report in reports] == oldest[: MAX_ACTIVE // 16]
    assert all(report.ended for report in reports)
    assert len(grouping.active) == MAX_ACTIVE - len(reports) + 1


@pytest.mark.parametrize("flood", FLOODS)
def test_a_flood_of_incidents_ends_no_serious_one_of_another(flood):
    grouping = new_grouping()
    quiet = feed(grouping, flagged("getuid", pid=2), "quiet", user="root")
    assert quiet.severity == "medium"
    for pid in range(10, 10 + 2 * MAX_ACTIVE):
        user, profile = FLOODS[flood](pid)
        feed(grouping, flagged("connect", pid=pid), profile, user=user)
        assert len(grouping.active) <= MAX_ACTIVE
    assert feed(grouping, flagged(pid=2), "quiet", user="root") is quiet


def test_low_incidents_do_not_end_a_severe_one():
    grouping = new_grouping()
    severe = feed(grouping, flagged("connect", pid=2))
    for pid in range(10, 10 + 2 * MAX_ACTIVE):
        feed(grouping, flagged(pid=pid))
    assert severe.id in grouping.active


@pytest.mark.parametrize("flooder", [(0, "quiet"), (0, "noisy"), (1, "quiet")], ids=str)
def test_a_flood_of_children_takes_no_process_from_another_incident(flooder):
    grouping, (user, profile) = new_grouping(), flooder
    quiet = feed(grouping, flagged("getpid", pid=2), "quiet")
    noisy = feed(grouping, flagged("getpid", pid=3), profile, user=user)
    for pid in range(10, 10 + MAX_PIDS):
        feed(grouping, flagged(pid=pid, ppid=3), profile, user=user)
    assert grouping.active_for(2, 1) is quiet
    assert len(grouping.pids_of(noisy.id)) < MAX_PIDS


@pytest.mark.parametrize(("severity", "is_kept"), [("low", False), ("medium", True)])
def test_a_severe_incident_waits_a_while_for_its_upgrade_lookup(severity, is_kept):
    grouping = new_grouping()
    incident = access(grouping, "read", "/a", severity)
    incident.awaits_lookup = True
    grouping.advance(3 * END_AFTER_QUIET)
    assert (incident.is_reported, incident.id in grouping.active) == (True, is_kept)
    grouping.advance(600 * SECOND)
    assert not grouping.active


def act(grouping, around, *, pid=10, time=0):
    found = NewAccess("write", f"/etc/cron.d/{pid}", "medium", act="cron")
    where = source("tee", around=around)
    return grouping.add_access(found, flagged(pid=pid, time=time)._replace(call=0), where).incident


def test_a_learning_servers_sensitive_acts_share_an_incident_for_a_day():
    grouping, learning = new_grouping(), RunContext("shop.service")
    first = act(grouping, learning)
    grouping.advance(DAY // 2)
    assert act(grouping, learning, pid=20, time=DAY // 2) is first
    assert [it.event for it in grouping.advance(DAY // 2 + SECOND)] == ["incident_update"]
    assert act(grouping, RunContext("other.service"), time=DAY // 2) is not first
    assert act(grouping, learning, pid=30, time=DAY + 1) is not first


def test_a_logins_acts_stay_apart_from_its_calls_and_from_another_address():
    login = RunContext("login:alice", is_ad_hoc=True, session=Session("pts/0", "192.0.2.1"))
    grouping = new_grouping()
    first = act(grouping, login)
    assert feed(grouping, flagged(), "tee", around=login).severity == "low"
    assert act(grouping, login._replace(session=Session("pts/1", "192.0.2.1")), pid=20) is first
    assert act(grouping, login._replace(session=Session("pts/2", "192.0.2.9"))) is not first
    assert act(grouping, login, time=END_AFTER_QUIET + 1) is not first

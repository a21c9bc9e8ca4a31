from hypothesis import given
from hypothesis import strategies as st

from ebph.model.grouping import END_AFTER_QUIET
from ebph.model.incident import (
    MAX_ACCESSES,
    SEVERITIES,
    FlaggedCall,
    Incident,
    NewAccess,
    severity,
)
from ebph.model.workloads.chains import MAX_CHAINS, Chains


def add(chains, access, pid, ppid=1, now=0, workload="web"):
    incident = chains.joined_by(workload, access, {pid, ppid}, now)
    if not incident:
        first = FlaggedCall(now, pid, pid, ppid, 0, (), 0, 0, 0)
        incident = Incident(len(chains.open) + 1, workload, first, frozenset(), 0)
        chains.begin(incident)
    chains.link(incident, access, pid, ppid, now)
    return incident


def test_a_chain_crosses_execs_but_not_workers_workloads_or_a_silence():
    chains, write = Chains(), NewAccess("write", "/a", "medium")
    shell = add(chains, NewAccess("run", "/bin/sh", "high"), pid=11, ppid=10)
    assert add(chains, NewAccess("run", "/bin/id", "medium"), pid=12, ppid=11) is shell
    assert add(chains, write, pid=10) is shell
    assert add(chains, write, pid=20) is not shell
    assert add(chains, write, pid=10, workload="other") is not shell
    assert add(chains, write, pid=10, now=END_AFTER_QUIET + 1) is not shell


@given(st.lists(st.tuples(st.sampled_from(SEVERITIES), st.integers(2, 20), st.integers(1, 80))))
def test_nothing_is_made_graver_and_a_flood_is_bounded(runs):
    chains, first_severities, total = Chains(), {}, 0
    for level, pid, count in runs:
        for _ in range(count):
            total += 1
            incident = add(chains, NewAccess("read", f"/{total}", level), pid)
            assert severity(incident) == first_severities.setdefault(incident.id, level)
    incidents = chains.open.values()
    assert len(incidents) <= MAX_CHAINS + len(SEVERITIES) - 1
    assert sum(incident.access_count for incident in incidents) == total
    for incident in incidents:
        assert len(incident.accesses) == min(incident.access_count, MAX_ACCESSES)
        assert ("accesses" in incident.cut) == (incident.access_count > MAX_ACCESSES)

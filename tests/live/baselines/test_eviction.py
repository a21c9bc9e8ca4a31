"""Which workload is evicted when there are too many."""

import time

import pytest

from ebph.daemon.baselines.catalog import MAX_WORKLOADS, Catalog
from ebph.daemon.outputs import Health
from ebph.model.baselines.baseline import Baseline
from ebph.settings.fields import Settings


@pytest.fixture
def health():
    return Health()


@pytest.fixture
def catalog(access_monitor, health):
    """Full of idle workloads that are learning. The lowest number has been idle longest."""
    catalog = Catalog(access_monitor.accesses, health, Settings())
    for number in reversed(range(MAX_WORKLOADS)):
        catalog.add(Baseline(str(number), "unit", number))
    return catalog


def loser_to(catalog, name):
    before = set(catalog)
    assert catalog.named(name, "unit")
    (loser,) = before - set(catalog)
    return loser.baseline.name


def test_the_longest_idle_goes_first_throughout_a_burst(catalog, health):
    assert [loser_to(catalog, f"new{n}") for n in range(250)] == list(map(str, range(250)))
    assert health.counts["baselines_evicted"] == 250


def test_a_workload_that_ran_settled_or_was_deleted_during_a_burst_is_skipped(catalog):
    assert loser_to(catalog, "first") == "0"
    catalog.alive.add(catalog.get("1"))
    catalog.get("2").last_alive = MAX_WORKLOADS
    catalog.get("3").baseline.normalize(0)
    catalog.get("4").baseline.lock(0)
    catalog.remove(catalog.get("5"))
    catalog.named("5", "unit")
    assert loser_to(catalog, "second") == "6"


def test_a_checked_workload_is_evicted_only_for_root_and_after_months(catalog):
    for workload in catalog:
        workload.baseline.normalize(0)
        workload.last_alive = time.time() - 86400 * (100 if workload.baseline.name == "0" else 30)
    assert catalog.named("/home/ann/a", "tree", 1000) is None
    assert [loser_to(catalog, name) for name in "abc"] == ["0", "a", "b"]


@pytest.mark.parametrize("stays", ["idle", "running", "watching"])
def test_a_users_flood_neither_evicts_nor_shuts_out_roots(access_monitor, health, stays):
    catalog = Catalog(access_monitor.accesses, health, Settings())
    catalog.named("/opt/watching", "tree").baseline.normalize(0)
    catalog.named("/opt/learning", "tree")
    for number in range(MAX_WORKLOADS + 10):
        if workload := catalog.named(f"/home/ann/script{number}", "tree", 1000):
            catalog.alive.update([workload] if stays == "running" else [])
            if stays == "watching":
                workload.baseline.normalize(0)
    assert catalog.named("/opt/later", "tree")
    assert catalog.get("/opt/watching")
    assert catalog.get("/opt/learning")


def test_a_workload_is_refused_if_all_are_running_or_locked(catalog, health):
    locked, *running = catalog
    locked.baseline.lock(0)
    catalog.alive.update(running)
    assert catalog.named("new", "unit") is None
    assert (len(catalog), health.counts["workloads_refused"]) == (MAX_WORKLOADS, 1)


def test_a_burst_does_not_look_at_every_baseline_for_each_newcomer(catalog, monkeypatch):
    looks, status = [], Baseline.status
    monkeypatch.setattr(Baseline, "status", lambda it, kind: looks.append(it) or status(it, kind))
    for number in range(200):
        catalog.named(f"new{number}", "unit")
    assert len(looks) < 200 * MAX_WORKLOADS / 20

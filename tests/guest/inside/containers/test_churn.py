"""Many starts and stops of a trained image, with default settings but for `baseline_wait`.

The profiles of the image and of the runtimes are made normal after 20 starts, in place of a week.
"""

import json

import pytest

from ebph.model.workloads.containers import runtime_of
from tests.guest.inside.containers.engines import HEALTH_CHECK, Engine, installed_service
from tests.harness import run, wait_for

STARTS = 100
TABLES = "profiles", "workloads", "containers", "origins", "thread_entries"


def start_and_stop(engine, image, times):
    for _ in range(times):
        server = engine.serve("replica", image, "--health-cmd", HEALTH_CHECK)
        assert server.get("") == "Hello\n"
        engine.remove_all()


def is_to_be_checked(profile):
    """The runtimes' copies of themselves are `(nameless)`."""
    is_runtime = runtime_of(profile["path"], "") != "none" or profile["path"] == "(nameless)"
    is_of_image = profile["path"] in ("/bin/busybox", "/www/cgi-bin/page")
    return (is_runtime or is_of_image) and profile["status"] != "normal"


def sizes(daemon):
    """The daemon's tables, and the entries of every baseline but that of the tests themselves."""
    status = json.loads(run("ebph-admin", "--json", "status").stdout)
    names = {row["name"] for row in daemon.ask("workloads")} - {"job.service"}
    entries = {name: len(daemon.ask("baseline", name=name)["entries"]) for name in names}
    return {name: status[name] for name in TABLES} | entries


def at_rest(daemon):
    """The sizes of the tables, once the last container is forgotten and they stay as they are."""
    wait_for(lambda: not daemon.status()["containers"], "the containers to be forgotten")
    taken = [sizes(daemon)]
    wait_for(lambda: taken.append(sizes(daemon)) or taken[-4:] == [taken[-1]] * 4, "rest")
    return taken[-1]


@pytest.mark.timeout(3000)
@pytest.mark.parametrize("name", ["podman", "docker"])
def test_no_incident_and_no_larger_table(name, tmp_path):
    run("systemctl", "stop", "*.timer")  # one that fired would add a workload of its own
    daemon, engine = installed_service(), Engine(name)
    image, workload = engine.build(tmp_path, f"{name}-churn", "1"), f"localhost/{name}-churn"
    daemon.set(baseline_wait="20s")
    start_and_stop(engine, image, 20)
    assert set(daemon.ask("baseline", name=workload)["baseline"].values()) == {"watching"}
    trained = [it for it in daemon.ask("profiles") if is_to_be_checked(it)]
    assert {name, "busybox", "page"} <= {it["comm"] for it in trained}
    for profile in trained:
        daemon.ask("normalize", key=profile["key"])
    before, known = at_rest(daemon), {it["id"] for it in daemon.ask("incidents")}

    start_and_stop(engine, image, STARTS)
    after = at_rest(daemon)
    news = [it for it in daemon.ask("incidents") if it["id"] not in known]
    assert [it["reason"] for it in news] == []
    assert {table: size for table, size in after.items() if size > before.get(table, 0)} == {}
    assert daemon.counter("runs_of_drift"), "the runtimes had anomalies, which were no incident"
    assert not daemon.counter("containers_unnamed")

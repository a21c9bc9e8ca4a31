"""What crawlers and floods cost, and that they do not harm other workloads."""

import os

import pytest

from ebph.daemon.baselines.catalog import Catalog
from ebph.daemon.baselines.placing import Placer
from ebph.daemon.containers import Containers
from ebph.daemon.outputs import Health
from ebph.kernel.decoding import decode
from ebph.kernel.events import AccessEvent
from ebph.kernel.program import Scope
from ebph.settings.fields import Settings
from tests.harness import run, wait_for
from tests.services import Service

pytestmark = pytest.mark.slow
FLOOD = "for n in range({}): os.close(os.open(f'flood/{{n}}.e{{n}}', {}))"


def dropped(daemon):
    return daemon.counter("accesses_missed") + daemon.counter("accesses_unlearnt")


@pytest.fixture
def flood(tmp_path):
    """More files than may be sent at once, no two alike."""
    (tmp_path / "flood").mkdir()
    for number in range(7000):
        (tmp_path / f"flood/{number}.e{number}").touch()
    return FLOOD.format(7000, "os.O_RDONLY")


def test_a_crawler_opens_its_own_reads_and_they_are_no_longer_sent(daemon, program, tmp_path):
    find = program("find", "crawler")
    for number in range(1500):
        (tmp_path / f"tree/{number % 30}/{number}").mkdir(parents=True)

    def statuses():
        return daemon.ask("baseline", name=str(find))["baseline"]

    run(find, tmp_path / "tree", "-false")
    wait_for(lambda: statuses()["read"] == "open")
    assert statuses()["run"] == "learning"
    before = dropped(daemon)
    with daemon.stalled():  # what was sent would fill its rate and the buffer
        run(find, "/usr", "-xdev", "-false")
    assert dropped(daemon) == before


def test_a_flood_is_counted_and_hides_neither_a_secret_nor_another_workload(service, flood):
    daemon = service.daemon
    (secret := service.folder / "id_rsa").touch(0o600)
    with Service(daemon, service.folder / "other.py") as other:
        other.normalize()
        # An emulated flood may keep within its rate, but it still fills one CPU's buffer.
        for each in (service, other):
            os.sched_setaffinity(each.process.pid, [min(os.sched_getaffinity(0))])
        before = daemon.counter("accesses_missed")
        with daemon.stalled():
            service.do(f"{flood}\nopen('id_rsa').close(); open('a.sh', 'w').close()")
            other.do("open('flood/1.e1').close()")
        assert other.news() == [("read", str(service.folder / "flood/1.e1"))]
    assert daemon.counter("accesses_missed") > before
    assert {("read", str(secret)), ("write", str(service.folder / "a.sh"))} <= {*service.news()}
    assert service.baseline()["baseline"]["read"] == "watching"
    assert len(service.incidents()) <= 10


def test_a_flood_delays_neither_a_secret_nor_another_workload(service, flood):
    daemon, secret = service.daemon, service.folder / "id_rsa"
    secret.touch(0o600)
    with Service(daemon, service.folder / "other.py") as other:
        other.normalize()
        with daemon.stalled():
            service.do(FLOOD.format(900, "os.O_RDONLY") + "\nopen('id_rsa').close()")
            other.do("open('a.sh', 'w').close()")
        assert [kind for kind, _ in service.news()].count("read") == 901
    ours = service.name, other.name
    told = [it["object"] for it in daemon.events("new_access") if it["workload"] in ours]
    assert {str(secret), str(service.folder / "a.sh")} <= set(told[:300])
    flooded = [it for it in told if "/flood/" in it]
    assert flooded == [str(service.folder / f"flood/{n}.e{n}") for n in range(900)]


def test_an_access_that_waited_behind_a_flood_has_its_evidence_and_its_process(service, flood):
    daemon = service.daemon
    (service.folder / "last.conf").touch()
    with Service(daemon, service.folder / "other.py") as other:
        other.ask("add_entry", kind="read", object=f"{service.folder}/flood/**")
        other.ask("add_entry", kind="privilege", object="read 3000 files")
        other.normalize()
        with daemon.stalled():
            other.do(FLOOD.format(3000, "os.O_RDONLY") + "\nopen('last.conf').close()")
        [incident] = other.incidents()
    assert incident["accesses"] == [{"kind": "read", "object": str(service.folder / "last.conf")}]
    assert incident["cmdline"].endswith("other.py")
    assert daemon.ask("incident", id=incident["id"])["evidence"]["calls"]


def test_files_that_a_pattern_covers_end_in_the_kernel(daemon, tmp_path):
    make = "for n in range({}): open(f'cache/{{n * 7919:x}}.bin', 'w').close()"
    (tmp_path / "cache").mkdir()
    with Service(daemon, tmp_path / "app.py") as service:
        service.do(make.format(200))
        service.normalize()
        service.news(make.format(300))
        before = dropped(daemon)
        with daemon.stalled():
            service.do(make.format(7000))
        assert dropped(daemon) == before
        assert service.news("open('cache/x.php', 'w').close()") == [
            ("write", str(tmp_path / "cache/x.php"))
        ]


def test_many_covered_files_do_not_push_what_covers_them_from_the_cache(access_monitor, tmp_path):
    """An access that is resent starts a short recording. A few are by chance, but not dozens."""
    make = "for n in range({}, {}): open(f'cache{{n % 40}}/{{n}}.bin', 'w').close()"

    def folders_sent(first, count):
        """Write some files, and cover those that were sent, as the daemon would."""
        assert service.do(make.format(first, first + count)) is None
        sent = map(decode, access_monitor.buffers.read())
        ours = [
            it for it in sent if isinstance(it, AccessEvent) and it.access.object.endswith(".bin")
        ]
        last = {os.path.dirname(it.access.object): it for it in ours}
        for seen in last.values():
            access_monitor.accesses.cover(seen.siblings)
        return len(last)

    for number in range(40):
        (tmp_path / f"cache{number}").mkdir()
    with Service(None, tmp_path / "app.py") as service:
        assert folders_sent(0, 40) == 40
        assert sum(folders_sent(first, 400) for first in range(40, 40_000, 400)) < 20


def test_the_origins_of_a_burst_find_room_and_are_then_freed(access_monitor, tmp_path):
    accesses, script = access_monitor.accesses, tmp_path / "job.sh"
    catalog = Catalog(accesses, Health(), Settings())
    scope, containers = Scope(under=os.getpid()), Containers(Health(), Settings())
    placer = Placer(access_monitor, scope, catalog, containers, on_bound=lambda: None)
    kept = placer.origins_kept
    accesses.name_roles({"shell": ["dash"]})
    script.touch()
    for number in range(kept + 400):
        run("dash", script, number)
    assert not access_monitor.counters()["origins_refused"]

    def surplus():
        owed = placer.free_idle(set(), adopted_too=False)
        assert len(accesses.origins.last_entered()) == kept + owed
        return owed

    wait_for(lambda: not surplus())

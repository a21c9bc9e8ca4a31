"""How new accesses become incidents, and how `accept` adds them to the baseline."""

import json
import socket

import pytest

from ebph.model.workloads.programs import MAX_PROGRAMS
from ebph.store.packing import pack
from tests.harness import run, wait_for
from tests.services import Service


def test_a_service_settles_by_itself_and_then_names_a_chain(daemon, tmp_path):
    with Service(daemon, tmp_path / "app.py") as service:
        service.do("open('usual.log', 'a').close()")
        daemon.set(baseline_wait="500ms")
        service.wait_until(run="watching", read="watching", write="watching")
        assert "write" in [kind for it in service.events("start_watching") for kind in it["kinds"]]
        assert not service.news("open('usual.log', 'a').close()")
        service.do("subprocess.run(['sh', '-c', 'id; :'], stdout=subprocess.PIPE, close_fds=False)")
        [event] = wait_for(lambda: service.events("incident"))
        [row] = service.incidents()
    assert event["id"] == row["id"]
    assert (row["severity"], row["state"], row["user"]) == ("high", "open", "root")
    assert row["reason"].startswith(f"{service.name} ran /usr/bin/dash and /usr/bin/id")
    assert "which it never did in" in row["reason"]
    assert row["accesses"][0] == {"kind": "run", "object": "/usr/bin/dash"}
    assert row["ancestry"][0]["pid"] == service.process.pid
    assert {it["incident"] for it in service.events()} == {row["id"]}


def test_a_short_job_must_run_a_few_times(daemon, program):
    daemon.set(baseline_wait="200ms")
    job = program("true", "job")

    def status():
        return daemon.ask("baseline", name=str(job))["baseline"]["run"]

    run(job)
    with Service(daemon, job.parent / "clock.py") as clock:
        clock.wait_until(run="watching")
    assert status() == "learning"
    wait_for(lambda: run(job) and status() == "watching")


def test_a_new_access_is_reported_once_counted_and_taught_only_by_accept(service):
    write = "open('dropped.sh', 'w').close()"
    assert len(service.news(f"open('/etc/ld.so.cache').close(); {write}")) == 1
    assert not service.news(f"for _ in range(99): {write}")
    wait_for(lambda: service.incidents()[0]["count"] == 100)
    [incident] = service.incidents()
    assert incident["severity"] == "medium"
    calls = service.daemon.ask("incident", id=incident["id"])["evidence"]["calls"]
    [first] = [call for call in calls if call.get("new")]
    assert (first["call"], '"dropped.sh"' in first["text"]) == ("openat", True)

    assert "dropped.sh" not in service.last_names("write")
    service.daemon.ask("accept", ids=[incident["id"]])
    assert "dropped.sh" in service.last_names("write")
    assert not service.news(write)
    assert [(it["state"], it["count"]) for it in service.incidents()] == [("accepted", 100)]


def test_a_repeat_after_the_end_makes_an_incident_recent(service):
    write = "open('dropped.sh', 'w').close()"
    service.news(write)
    [before] = service.incidents()
    service.daemon.restart()
    service.news(write)
    wait_for(lambda: service.incidents()[0]["count"] == 2)
    assert service.incidents()[0]["last_time"] > before["last_time"]


@pytest.mark.parametrize(
    ("code", "deed"),
    [
        ("os.truncate('a', 0)", "wrote to a"),
        ("os.chmod('a', 0o666)", "changed the mode of a"),
        ("os.chown('a', 1, 1)", "changed the owner of a"),
        ("os.unlink('a')", "removed a"),
        ("os.rename('a', 'b')", "renamed a, and renamed a file to b"),
        ("os.chmod('a', 0o4755)", "set the setuid bit of a"),
        ("os.chmod('a', 0o2755)", "set the setgid bit of a"),
        ("os.open('b', os.O_CREAT, 0o4755)", "wrote to the setuid file b"),
        ("os.link('a', 'b')", "linked b to a"),
        ("os.symlink('/etc/hosts', 'b')", "made the link b to /etc/hosts"),
        ("os.symlink('x' * 300, 'b')", f"made the link b to {'x' * 254}..."),
        (
            "[os.mkdir(f'd{1000 + n}') for n in range(300)]",
            "made the folder d1000, d1001, d1002, d1003 and 296 more",
        ),
        ("os.mkdir('b')", "made the folder b"),
        ("os.seteuid(1); libc.chmod(b'a', 0)", "tried to change the mode of a"),
    ],
)
def test_a_reason_says_how_a_file_was_written(service, code, deed):
    (service.folder / "a").touch()
    assert service.news(code)
    [incident] = service.incidents()
    told = incident["reason"].removeprefix(service.name).replace(f"{service.folder}/", "")
    told = told.replace(" (a program with more rights than its caller)", "")
    assert told.startswith(f" {deed}, which it never did")


def test_a_pattern_for_folders_covers_the_removal_of_no_file(daemon, tmp_path):
    with Service(daemon, tmp_path / "app.py") as service:
        www = service.folder / "www"
        www.mkdir()
        service.do("[os.mkdir(f'www/{it}') for it in 'css js img fonts docs'.split()]")
        service.do("open('old', 'w').close()")
        service.normalize()
        for name in "a.php", "b.php", ".htaccess":
            (www / name).touch()
        assert not service.news(
            "os.rmdir('www/css'); os.rename('www/js', 'www/lib');"
            "libc.unlinkat(-100, b'www/img', 0x200)"
        )
        found = service.news(
            "os.unlink('www/a.php'); os.rename('www/b.php', 'old');"
            "libc.unlinkat(-100, b'www/.htaccess', 0);"
            "os.seteuid(1); libc.open(b'www/c.php', os.O_CREAT, 0); os.seteuid(0)"
        )
    written = [path for kind, path in found if kind == "write"]
    assert written == [str(www / it) for it in ("a.php", "b.php", ".htaccess", "c.php")]


def test_a_reason_leaves_out_the_search_for_a_program(service):
    (closed := service.folder / "closed").mkdir(mode=0)
    search = f"env={{'PATH': '{closed}:/usr/bin'}}, user=65534"
    assert ("run", f"{closed}/true") in service.news(f"subprocess.run('true', {search})")
    [incident] = service.incidents()
    assert incident["reason"].startswith(f"{service.name} ran /usr/bin/true, which")


def test_accept_shows_an_entry_that_is_wider_than_its_access(service):
    assert service.news("open('report-20261226.sh', 'w').close()")
    [incident] = service.incidents()
    message = service.daemon.ask("accept", ids=[incident["id"]])["message"]
    assert message.endswith("/report-{n}.sh (any other number)")


def test_a_more_severe_access_has_an_incident_of_its_own(service):
    (service.folder / "notes.txt").touch()
    (service.folder / "id_rsa").touch(0o600)
    for count, arguments in enumerate(("'notes.txt'", "'a.sh', 'w'", "'id_rsa'"), 1):
        service.news(f"open({arguments}).close()")
        wait_for(lambda count=count: len(service.events("incident")) == count)
        assert [row["severity"] for row in service.incidents()] == ["low", "medium", "high"][:count]
    service.news("open('b.sh', 'w').close()")
    assert "b.sh" in service.incidents()[-1]["reason"]
    assert "b.sh" in wait_for(lambda: service.events("incident_update"))[-1]["reason"]


@pytest.mark.parametrize(
    ("code", "words"),
    [
        (
            "fd = os.memfd_create('decoy'); os.write(fd, open('/bin/true', 'rb').read())\n"
            "subprocess.run([f'/proc/self/fd/{fd}'], pass_fds=[fd])",
            "ran memfd:decoy (a program that exists only in memory)",
        ),
        (
            "fd = os.open(shutil.copy('/bin/true', 'gone'), 0); os.unlink('gone')\n"
            "subprocess.run([f'/proc/self/fd/{fd}'], pass_fds=[fd])",
            "/gone (a file that has been deleted)",
        ),
        (
            "os.mkdir('t'); os.chmod('t', 0o1777); subprocess.run(shutil.copy('/bin/true', 't/x'))",
            "/t/x (a file in a folder that anyone may write to)",
        ),
        (
            "subprocess.run(['sh', '-c', ':'], stdin=socket.socket())",
            "ran /usr/bin/dash (a shell whose input is a network socket)",
        ),
        (
            "os.mkdir('cron.d'); open('cron.d/decoy', 'w').close()",
            "/cron.d/decoy (a place that grants persistence)",
        ),
    ],
    ids=["memfd", "deleted", "shared", "shell", "cron"],
)
def test_the_first_minute(daemon, tmp_path, code, words):
    with Service(daemon, tmp_path / "app.py") as service:
        assert len(service.news(f"os.system(':'); {code}")) == 1
        [incident] = service.incidents()
        assert incident["reason"].endswith(words)
        assert incident["severity"] != "low"
        assert set(service.baseline()["baseline"].values()) == {"learning"}


def test_a_launcher_whose_input_is_a_socket_is_not_passed_over(daemon):
    with socket.socket() as peer:
        before = len(daemon.events("new_access"))
        run("sh", "-c", ":", stdin=peer)
    daemon.status()
    assert [it["object"] for it in daemon.events("new_access")[before:]] == ["/usr/bin/dash"]


def test_a_program_that_no_package_owns_is_new_once(service, program):
    early, late, last = (program("true", name) for name in ("early", "late", "last"))
    service.do(f"subprocess.run('{early}')")
    service.daemon.set(baseline_wait=0)
    for path in (early, "/usr/bin/tty", late, late, last):
        service.do(f"subprocess.run(['{path}', '-s'])")
    wait_for(lambda: service.daemon.events("new_executable", last))
    event, _ = service.events("new_executable")
    assert (event["path"], event["user"], event["cmdline"]) == (str(late), "root", f"{late} -s")
    assert event["ancestry"][0]["pid"] == event["ppid"] == service.process.pid


def test_known_programs_that_are_evicted_are_counted(own, program):
    own.start().stop()
    full = pack([0, [[digest, 0, 0] for digest in range(MAX_PROGRAMS)]])
    own.sql("REPLACE INTO lists VALUES ('programs', ?)", full)
    own.start()
    run(new := program("true", "new"))
    wait_for(lambda: own.events("new_executable", new))
    assert own.status()["counters"]["programs_evicted"] == MAX_PROGRAMS // 16


def test_a_watching_baseline_counts_its_processes_as_checked(daemon, program):
    sleeper = program("sleep", "service")
    with Service(daemon, sleeper.parent / "app.py") as service:
        service.do(f"child = subprocess.Popen(['{sleeper}', '60'])")
        wait_for(lambda: daemon.threads(sleeper))
        before = daemon.status()["processes_checked"]
        service.normalize()
        assert daemon.status()["processes_checked"] == before + 2
        rows = json.loads(daemon.command("ebph-ps", "--json").stdout)
        assert [it["workload"] for it in rows if it["path"] == str(sleeper)] == [service.name]
        service.do("child.kill(); child.wait()")


@pytest.mark.parametrize(
    ("code", "call"),
    [
        ("server.listen()", "listen"),
        ("libc.fchownat(-100, b'file', 1, 1, 0)", "fchownat"),
        ("libc.unshare(0x4000000)", "unshare"),
    ],
)
def test_a_call_without_recorded_arguments_is_itself_marked(service, code, call):
    (service.folder / "file").touch()
    service.do("server = socket.socket(); server.bind(('127.0.0.1', 0))")
    assert service.news(f"{code}; os.close(os.dup(0))")
    [incident] = service.incidents()
    calls = service.daemon.ask("incident", id=incident["id"])["evidence"]["calls"]
    assert [each["call"] for each in calls if each.get("new")] == [call]


@pytest.mark.parametrize("entry", ["archive/privkey{n}.pem", "live.pem"])
def test_an_entry_by_hand_covers_the_key_that_it_names_or_leads_to(service, entry):
    (archive := service.folder / "archive").mkdir()
    for name in ("privkey5.pem", "privkey.pem"):
        (archive / name).touch(0o600)
    (service.folder / "live.pem").symlink_to("archive/privkey5.pem")
    service.daemon.admin("baseline", service.name, "--add", "read", service.folder / entry)
    assert service.news("open('live.pem').close()") == []
    assert service.news("open('archive/privkey.pem').close()") == [
        ("read", f"{archive}/privkey.pem")
    ]

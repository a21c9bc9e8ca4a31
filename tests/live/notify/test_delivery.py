"""Incidents from a real daemon to real receivers, through storms, outages and crashes."""

import itertools
import re
import threading
from contextlib import ExitStack

from bench.receivers import WebServer
from ebph.daemon.notifications.outbox import MAX_BYTES
from ebph.model.throttle import BURST
from ebph.store.database import Database
from ebph.store.packing import pack, unpack
from tests.harness import assert_one_line, wait_for
from tests.notifier import incident_ids
from tests.services import Service


def by_mail(mail):
    return f'mailto:ops@example.com\nsmtp = "{mail.url}"'


def logged(daemon, count):
    wait_for(lambda: len(daemon.events("incident")) >= count, "the incidents")
    return [it["id"] for it in daemon.events("incident")]


def test_an_incident_is_sent_when_it_opens_and_when_it_gets_worse(notifier, web, mail, tmp_path):
    daemon, name = notifier.daemon.start(), "@here <b>`[a](b)\nBcc: x"
    notifier.configure(web.url, by_mail(mail))
    with web, mail, notifier.running(), Service(daemon, tmp_path / "app.py") as service:
        service.normalize()
        shell = f"subprocess.run(['sh', '-c', ':; :', {name!r}, '--password=hunter2'])"
        service.do(shell)
        [opened] = wait_for(lambda: list(web.received))
        service.do("subprocess.run(['/usr/bin/true'])")
        wait_for(lambda: "/usr/bin/true" in str(service.events("incident_update")))
        service.do(f"open({name + '.sh'!r}, 'w').close()")
        wait_for(lambda: "Bcc" in service.events("incident_update")[-1]["reason"])
        notifier.settle()
    number, worse = opened.body["incident"]["id"], web.received[-1]
    assert opened.body["title"] == f"ebpH on web1: high incident {number}"
    assert opened.body["incident"]["techniques"] == ["T1059.004"]
    assert opened.headers["Idempotency-Key"] == opened.body["id"] != worse.body["id"]
    assert (worse.body["type"], worse.body["incident"]["id"]) == ("incident_update", number)
    assert len(mail.received) == len(web.received) == 2  # a second program is only more of the same
    first, second = mail.received
    assert first.headers["Subject"].startswith(f"{opened.body['title']}: {service.name} ran ")
    assert first.headers["Message-ID"].startswith(f"<{opened.body['id']}@")
    for words in ("User: root", "--password=***", "T1059.004 Unix Shell", f"accept {number}"):
        assert words in first.body
    assert "hunter2" not in str(web.received + mail.received)
    assert "@here <b>`[a](b)\\x0aBcc: x" in second.body
    assert re.search(r"^New: write .*Bcc: x.sh", second.body, re.MULTILINE)
    assert (second.path, "Bcc" in second.headers) == ("ops@example.com", False)
    assert not re.search(r"@here|<b>|\]\(|\nBcc", worse.body["text"])


def test_a_thousand_incidents_outlast_an_outage_and_two_kills(notifier, provoke, web, mail):
    daemon = notifier.configure(web.url, by_mail(mail)).daemon
    with notifier.running():
        provoke(*["medium"] * 399, "high")
    provoke(*["medium"] * 299, "high")
    logged(daemon, 700)
    daemon.kill()
    daemon.start(evidence=False, max_incidents=100)
    with notifier.running():
        provoke(*["medium"] * 300)
        numbers = logged(daemon, 1000)
        wait_for(lambda: "receiver 1: connection refused" in str(daemon.status()["problems"]))
        assert daemon.status()["degraded"]
        with web, mail:
            notifier.settle()
            wait_for(lambda: not daemon.status()["degraded"])
    assert len(numbers) == 1000
    assert sorted(incident_ids(web.received)) == sorted(numbers)
    assert [it.body["severity"] for it in web.received[:3]] == ["high", "high", "medium"]
    assert [it.body["type"] for it in web.received] == ["incident"] * (2 + BURST) + ["digest"]
    assert incident_ids(web.received[2:]) == sorted(incident_ids(web.received[2:]))
    assert [it.headers["Subject"].split(": ")[1] for it in mail.received[-1:]] == [
        "988 incidents (988 medium)"
    ]
    assert len(mail.received) == len(web.received)
    wait_for(lambda: not daemon.stored().outbox)


def test_a_high_goes_ahead_of_a_storm_and_a_stuck_receiver_holds_up_no_other(
    notifier, provoke, web
):
    stuck, released = WebServer(None), threading.Event()
    stuck.answer = lambda _: released.wait() and (200, {})
    with web, stuck, notifier.configure(stuck.url, web.url).running():
        provoke(*["medium"] * 30)
        logged(notifier.daemon, 30)
        provoke("high")
        wait_for(lambda: len(web.received) > BURST)
        assert [it.body["severity"] for it in web.received] == ["medium"] * BURST + ["high"]
        assert (len(stuck.tried), stuck.received) == (1, [])
        released.set()


def test_retries_back_off_keep_the_id_and_honour_retry_after(notifier, provoke, web):
    answers = iter([(503, {}), (503, {}), (429, {"Retry-After": "5"})])
    web.answer = lambda _: next(answers, (200, {}))
    with web, notifier.configure(web.url).running():
        provoke("medium", "medium")
        wait_for(lambda: len(web.tried) == 3)
        provoke("high")
        wait_for(lambda: len(web.received) == 3)
    waits = [later.time - it.time for it, later in itertools.pairwise(web.tried[:4])]
    assert all(wait >= least for wait, least in zip(waits, (0.8, 1.6, 5), strict=True))
    assert len({it.body["id"] for it in web.tried[:4]}) == 1
    assert incident_ids(web.received) == logged(notifier.daemon, 3)


def test_a_message_that_a_filter_refuses_goes_without_its_details(notifier, provoke, web, play):
    web.answer = lambda request: (403 if str(play) in str(request.body) else 200, {})
    with web, notifier.configure(web.url).running():
        provoke("high", "medium")
        numbers = logged(notifier.daemon, 2)
        notifier.settle()
    assert incident_ids(web.received) == numbers
    assert f"ebph-admin incident {numbers[0]}" in web.received[0].body["text"]


def test_a_new_receiver_gets_what_is_open_and_a_corrected_one_what_it_missed(
    notifier, provoke, web
):
    daemon = notifier.daemon
    provoke("medium", "high")
    closed, high = logged(daemon, 2)
    assert notifier.state() == {"running": False, "receivers": 0, "undelivered": 0}
    daemon.ask("dismiss", ids=[closed])
    web.answer = lambda request: (404 if request.path == "/wrong" else 200, {})
    with web, notifier.configure(f"{web.url}/wrong").running():
        wait_for(lambda: web.tried)
        daemon.ask("dismiss", ids=[high])
        notifier.file.write_text(notifier.file.read_text() + "severity = 'hihg'\n")
        wait_for(lambda: "keeps its old settings" in str(daemon.status()["problems"]))
        notifier.configure(f"{web.url}/right")
        notifier.settle()
        wait_for(lambda: not daemon.status()["degraded"])
    assert incident_ids(web.received) == [high]


def test_what_was_logged_but_not_saved_before_a_crash_is_delivered(notifier, provoke, web, play):
    daemon = notifier.configure(web.url).daemon
    with web, notifier.running():
        provoke("high")
        wait_for(lambda: web.received)
        notifier.settle()
    daemon.ask("save")
    saved = daemon.paths.database.read_bytes()
    provoke("medium", "medium")
    numbers = logged(daemon, 3)
    daemon.kill()
    daemon.paths.database.write_bytes(saved)
    daemon.start()
    with web, notifier.running():
        notifier.settle()
    daemon.restart()
    assert notifier.state()["undelivered"] == 0
    assert incident_ids(web.received) == numbers
    assert str(play) in daemon.admin("incident", numbers[-1]).stdout
    assert daemon.ask("accept", ids=numbers[-1:])["incidents"][0]["accesses"] == []


def test_a_full_outbox_counts_what_it_drops_and_spares_another_workload(notifier, provoke, web):
    daemon = notifier.configure(web.url).daemon
    with notifier.running():
        provoke("medium")
        [first] = logged(daemon, 1)
    daemon.stop()
    [[content]] = daemon.sql("SELECT content FROM outbox")
    order, to, real = unpack(content)
    flood = {}
    for n in range(1, 201):
        incident = real["incident"] | {"id": -n % 10**6, "workload": "flood"}
        incident["cmdline"] = "x" * (MAX_BYTES // 200)
        flood[(f"{n}",)] = (pack([order + n, to, real | {"key": f"{n}", "incident": incident}]),)
    Database(daemon.paths.database).write({"outbox": flood}, [])
    daemon.start()
    with notifier.running():
        wait_for(lambda: "refused" in notifier.log().rpartition("Connected")[2])
        provoke("high")
        dropped = wait_for(lambda: daemon.counter("notifications_dropped"))
        with web:
            notifier.settle()
    digest = web.received[-1].body
    assert (digest["dropped"], first in incident_ids(web.received)) == (dropped, True)
    assert len(web.received) - 1 + digest["count"] == 202
    assert f"{dropped} more waited too long" in digest["text"]


def test_the_heartbeat_and_a_message_show_when_the_host_goes_quiet(notifier, web):
    def beats():
        return sum(it.path == "/beat" for it in web.received)

    def told():
        return [it.body["type"] for it in web.received if it.body]

    daemon = notifier.daemon.start()
    notifier.configure(web.url, top=f'heartbeat = "{web.url}/beat"\nheartbeat_interval = "500ms"')
    with web, notifier.running(), ExitStack() as stall:
        ways = [(lambda: daemon.ask("off"), lambda: daemon.ask("on")), (daemon.kill, daemon.start)]
        ways.append((lambda: stall.enter_context(daemon.stalled()), stall.close))
        for rounds, (stop, resume) in enumerate(ways):
            wait_for(beats)
            stop()
            before = beats()
            wait_for(lambda rounds=rounds: len(told()) == 2 * rounds + 1)
            assert beats() <= before + 1  # one may have been under way
            resume()
            wait_for(lambda rounds=rounds: len(told()) == 2 * rounds + 2)
            wait_for(lambda before=before: beats() > before + 1)
    assert told() == ["not_monitoring", "monitoring"] * 3
    assert "monitoring is off" in next(it.body["text"] for it in web.received if it.body)


def test_the_weekly_report_is_sent_once_when_due(notifier, provoke, web, mail):
    daemon = notifier.configure(web.url, f"{by_mail(mail)}\nreport = true").daemon
    with web, mail:
        with notifier.running():
            provoke("high")
            wait_for(lambda: mail.received)
            notifier.settle()
        daemon.stop()
        [[content]] = daemon.sql("SELECT content FROM lists WHERE name = 'receivers'")
        saved = unpack(content)
        for progress in saved[1].values():
            progress["reported"] -= 7 * 86400
        daemon.sql("UPDATE lists SET content = ? WHERE name = 'receivers'", pack(saved))
        daemon.start()
        with notifier.running():
            wait_for(lambda: len(mail.received) == 2)
            wait_for(
                lambda: list(daemon.stored().receivers.progress.values()) != [*saved[1].values()]
            )
        with notifier.running():
            provoke("medium")
            wait_for(lambda: len(mail.received) == 3 and len(web.received) == 2)
    subjects = [it.headers["Subject"].split(": ")[1] for it in mail.received]
    assert [it.split()[0] for it in subjects] == ["high", "weekly", "medium"]
    assert "== Open incidents: 1 high ==" in mail.received[1].body
    with web, mail:
        assert notifier.command("test", "--report").returncode == 0
    assert len(web.received[-1].body["report"]["open_incidents"]) == 2


def test_forget_ends_notifications_but_not_while_they_run(notifier, provoke, web):
    daemon = notifier.configure(web.url).daemon
    with notifier.running():
        provoke("high")
        wait_for(lambda: notifier.state()["undelivered"])
        assert_one_line(notifier.command("forget"), 1, "an ebph-notify is running")
    assert "1 undelivered; ebph-notify is not running" in daemon.admin("status", "-v").stdout
    assert notifier.command("forget").stdout == "Forgot 1 receiver and 1 undelivered notification\n"
    daemon.kill()
    daemon.start()
    assert notifier.state() == {"running": False, "receivers": 0, "undelivered": 0}

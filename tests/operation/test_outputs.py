"""Metrics and syslog, with Debian's own prometheus and rsyslog on the other end."""

import json
import socket
import urllib.request

import pytest

from bench.rig import free_port
from ebph.daemon.forwarding import MAX_WAITING, journal_entry
from tests.harness import HOME, assert_one_line, run, running, wait_for

RULES = HOME / "prometheus/ebph.rules.yml"
PROMETHEUS = """
global: {{scrape_interval: 200ms, evaluation_interval: 200ms}}
rule_files: [{rules}]
scrape_configs: [{{job_name: ebph, static_configs: [{{targets: ["{target}"]}}]}}]
"""
RSYSLOG = """
module(load="imuxsock" SysSock.Use="off") module(load="imudp")
input(type="imuxsock" Socket="{folder}/socket")
input(type="imudp" address="127.0.0.1" port="{port}")
template(name="t" type="string"
  string="%syslogfacility-text%.%syslogseverity-text% %programname% %msg%\\n")
action(type="omfile" file="{folder}/received" template="t")
"""


def fetch(url):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
            return reply.read().decode()
    except OSError:
        return None


def test_prometheus_scrapes_it_and_a_shipped_alert_fires(daemon, play, tmp_path):
    def query(name):
        reply = fetch(f"http://{server}/api/v1/query?query={name}")
        return json.loads(reply)["data"]["result"] if reply else []

    target, server = (f"127.0.0.1:{free_port()}" for _ in range(2))
    assert fetch(f"http://{target}/metrics") is None
    daemon.set(metrics_listen=target)
    daemon.train(play, 39)
    (tmp_path / "config").write_text(PROMETHEUS.format(rules=RULES, target=target))
    options = f"--config.file={tmp_path}/config", f"--storage.tsdb.path={tmp_path}/data"
    host, port = target.split(":")
    with (
        socket.create_connection((host, port)),  # a client that says nothing holds up no other
        running("prometheus", *options, f"--web.listen-address={server}", "--log.level=error"),
    ):
        wait_for(lambda: query("ebph_monitoring"))
        run(play, 41)
        wait_for(
            lambda: "EbphHighIncident" in [each["metric"]["alertname"] for each in query("ALERTS")]
        )
        assert query("ebph_anomalies_total")[0]["value"][1] == str(daemon.status()["anomalies"])
    daemon.set(metrics_listen="off")
    assert fetch(f"http://{target}/metrics") is None


def test_promtool_passes_the_metrics_and_the_rules(daemon, tmp_path):
    daemon.set(metrics_file=tmp_path / "ebph.prom")
    wait_for((tmp_path / "ebph.prom").exists)
    assert (tmp_path / "ebph.prom").stat().st_mode & 0o044 == 0o044
    for text in (daemon.admin("metrics").stdout, (tmp_path / "ebph.prom").read_text()):
        run("promtool", "check", "metrics", input=text, stdin=None)
        for name in daemon.status()["counters"]:
            is_loss = name.endswith(("_lost", "_limited", "_dropped", "_skipped", "_missed"))
            assert f'kind="{name}"' in text or not is_loss
    run("promtool", "check", "rules", RULES)


def test_a_port_that_is_taken_changes_nothing(daemon):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        assert_one_line(daemon.admin("set", "metrics_listen", address, check=False), 1, "in use")
    assert daemon.status()["settings"]["metrics_listen"] == "off"


@pytest.mark.parametrize("transport", ["socket", "udp"])
def test_rsyslog_receives_an_incident(daemon, program, tmp_path, transport):
    play, port, received = program("play", "new\nline"), free_port(), tmp_path / "received"
    (tmp_path / "config").write_text(RSYSLOG.format(folder=tmp_path, port=port))
    daemon.train(play, 39)
    with running("/usr/sbin/rsyslogd", "-n", "-f", tmp_path / "config", "-i", "NONE"):
        daemon.set(
            syslog=tmp_path / "socket" if transport == "socket" else f"udp://localhost:{port}"
        )
        wait_for(lambda: daemon.ask("save") and received.exists())
        run(play, 41)
        wait_for(lambda: "Incident" in received.read_text())
    [line] = [
        " ".join(each.split()) for each in received.read_text().splitlines() if "Incident" in each
    ]
    assert line.startswith("daemon.warning ebphd Incident ")
    assert "new\\x0aline called socket" in line


def test_a_stalled_or_dead_sink_stalls_nothing_and_its_losses_are_counted(daemon, play, tmp_path):
    daemon.train(play, 39, then="lock")
    before, count = daemon.counter("syslog_lost"), MAX_WAITING + 1500
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sink:
        sink.bind(str(tmp_path / "s"))
        daemon.set(forward="anomaly", syslog=tmp_path / "s", event_burst=10**6)
        run(play, f"[{count}", 110, "]")
        assert len(daemon.events("anomaly", play)) == count
        lost = daemon.counter("syslog_lost") - before
        assert lost > 0
        sink.settimeout(30)
        assert all(b"Anomalies in PID" in sink.recv(4096) for _ in range(count - lost))
    run(play, 110)
    wait_for(lambda: "cannot send events" in str(daemon.status()["problems"]))


def test_no_value_can_pose_as_a_field_of_the_journal():
    entry = journal_entry({"type": "daemon", "time": 1, "message": "a\nPRIORITY=0"})
    assert [line for line in entry.splitlines() if line.startswith(b"PRIORITY")] == [b"PRIORITY=6"]

"""Metrics and syslog, with Debian's own prometheus and rsyslog on the other end."""

import json
import socket
import urllib.request

import pytest

from bench.rig import free_port
from ebph.daemon.outputs.forwarding import MAX_WAITING, journal_entry
from ebph.model.incident import MAX_ACCESSES
from tests.harness import HOME, assert_one_line, run, running, wait_for
from tests.operation.reader import reader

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
    daemon.ask("dismiss", severity="high")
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


@pytest.mark.parametrize(
    ("alert", "series"),
    [
        ("EbphHighIncident", 'ebph_open_incidents{severity="high"}'),
        ("EbphIncident", 'ebph_open_incidents{severity="medium"}'),
        ("EbphResponding", 'ebph_responses_total{action="exec",mode="enforce"}'),
        ("EbphLosing", 'ebph_losses_total{kind="baselines_damaged"}'),
    ],
)
@pytest.mark.parametrize("started", [3600, 0], ids=["at boot", "long before the first scrape"])
def test_what_came_before_the_first_scrape_alerts(tmp_path, alert, series, started):
    def firing(minute, count):
        query = f'count(ALERTS{{alertname="{alert}",alertstate="firing"}}) or vector(0)'
        return {"expr": query, "eval_time": f"{minute}m", "exp_samples": [{"value": count}]}

    inputs = {series: "_x60 1x40", "ebph_start_time_seconds": f"_x60 {started}x40"}
    case = {
        "input_series": [{"series": name, "values": values} for name, values in inputs.items()],
        "promql_expr_test": [firing(62, 1), firing(90, int("open" in series))],
    }
    tests = {"rule_files": [str(RULES)], "tests": [{"interval": "1m", **case}]}
    (tmp_path / "test.yml").write_text(json.dumps(tests))
    run("promtool", "test", "rules", tmp_path / "test.yml")


def samples_of(text):
    return dict(line.rsplit(" ", 1) for line in text.splitlines() if line[0] != "#")


def test_a_new_access_reaches_the_metrics_syslog_and_the_journals_fields(daemon, tmp_path):
    script, key = tmp_path / "new\nline", tmp_path / "decoy.key"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sink, reader(script) as read:
        sink.bind(str(tmp_path / "s"))
        sink.settimeout(30)
        daemon.set(syslog=tmp_path / "s")
        before = samples_of(daemon.ask("metrics")["text"])
        daemon.client.change_workload("lock", str(script))
        read(key)
        after = samples_of(daemon.ask("metrics")["text"])
        lines = (line for line in iter(lambda: sink.recv(4096), b"") if bytes(key) in line)
        assert all(b"new\\x0aline" in next(lines) for _ in ("new_access", "incident"))
    assert after.keys() == before.keys()
    for name in ("ebph_new_accesses_total", 'ebph_workloads{status="locked"}'):
        assert float(after[name]) == float(before[name]) + 1
    for kind in ("new_access", "incident"):
        [event] = [each for each in daemon.events(kind) if each.get("workload") == str(script)]
        fields = journal_entry(event).decode().splitlines()
        wanted = f"EBPH_WORKLOAD={tmp_path}/new\\x0aline", "EBPH_KIND=read", f"EBPH_OBJECT={key}"
        assert [fields.count(each) for each in wanted] == [1, 1, 1]


def test_many_long_accesses_fit_one_datagram_of_the_journal():
    name = "\U0001f600" * 200 + "\x01" * 200  # about the most bytes that the kernel side reports
    objects = [f"/{n}\nPRIORITY=0{name}" for n in range(MAX_ACCESSES)]
    event = {"type": "incident", "time": 1, "id": 1, "severity": "high", "pid": 1}
    event["reason"] = " ".join(objects)
    entry = journal_entry(event | {"accesses": [{"kind": "read", "object": it} for it in objects]})
    assert entry.count(b"\nEBPH_OBJECT=") == MAX_ACCESSES
    assert entry.count(b"\nPRIORITY=") == 1
    sender, receiver = socket.socketpair(type=socket.SOCK_DGRAM)
    with sender, receiver:
        assert sender.send(entry) == len(entry)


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


def test_a_field_that_is_too_long_for_the_journal_says_so():
    assert journal_entry({"type": "daemon", "time": 1, "message": "a" * 9000}).endswith(b"a...\n")


def test_an_address_that_cannot_be_had_at_start_is_tried_again(own, play):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        own.start(metrics_listen=address)
        own.train(play, 39)
        run(play, 110)
        own.ask("reload")
        status = own.status()
        assert (status["anomalies"], status["degraded"]) == (1, True)
        assert f"cannot listen on {address}" in status["problems"][0]
        assert address in own.events("error")[0]["message"]
    assert "ebph_monitoring 1" in wait_for(lambda: fetch(f"http://{address}/metrics"))
    wait_for(lambda: not own.status()["degraded"])


def test_no_output_that_is_broken_at_start_stops_monitoring(own, play, tmp_path):
    for folder in (own.paths.logs, own.paths.evidence, tmp_path / "file"):
        folder.parent.mkdir(parents=True, exist_ok=True)
        folder.touch()
    own.start(metrics_file=tmp_path / "file/ebph.prom", syslog=tmp_path / "file/socket")
    own.train(play, 39)
    run(play, 41)
    assert len(own.incidents(play)) == 1
    for name in ("ebph.log", "events.jsonl", "ebph.prom", "file/socket", "evidence"):
        wait_for(lambda name=name: name in str(own.status()["problems"]), name)


def is_blind_after(minutes, textfile, tmp_path):
    """Whether EbphBlind fires once node-exporter has served a file unchanged for some minutes."""
    samples = samples_of(textfile.read_text())
    for name in samples:
        if name.endswith("timestamp_seconds"):  # promtool's clock starts at 0
            samples[name] = float(samples[name]) - textfile.stat().st_mtime
    series = [{"series": name, "values": f"{float(value):f}x20"} for name, value in samples.items()]
    firing = {"expr": 'count(ALERTS{alertname="EbphBlind", alertstate="firing"})'}
    firing |= {"eval_time": f"{minutes}m", "exp_samples": [{"labels": "{}", "value": 1}]}
    test = {"interval": "1m", "input_series": series, "promql_expr_test": [firing]}
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": [test]}))
    result = run("promtool", "test", "rules", tmp_path / "test.yml", check=False)
    assert not result.returncode or "got: nil" in result.stdout + result.stderr, result
    return not result.returncode


@pytest.mark.parametrize(("ending", "minutes"), [("stop", 5), ("kill", 8)])
def test_a_textfile_raises_the_alert_once_the_daemon_is_gone(own, tmp_path, ending, minutes):
    textfile = tmp_path / "ebph.prom"
    own.start(metrics_file=textfile)
    wait_for(textfile.exists)
    assert not is_blind_after(5, textfile, tmp_path)
    getattr(own, ending)()
    assert is_blind_after(minutes, textfile, tmp_path)


def test_missed_accesses_raise_an_alert_only_if_they_go_on(tmp_path):
    values = {"accesses_missed": "0+5x40", "accesses_unplaced": "0 900x40"}
    series = [
        {"series": f'ebph_losses_total{{kind="{it}"}}', "values": values[it]} for it in values
    ]
    firing = {
        "expr": 'count by (kind) (ALERTS{alertname="EbphMissingAccesses",alertstate="firing"})'
    }
    firing["eval_time"] = "35m"
    firing["exp_samples"] = [{"labels": '{kind="accesses_missed"}', "value": 1}]
    test = {"interval": "1m", "input_series": series, "promql_expr_test": [firing]}
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": [test]}))
    assert "SUCCESS" in run("promtool", "test", "rules", tmp_path / "test.yml").stdout


def test_a_textfile_that_is_no_longer_written_is_removed(daemon, tmp_path):
    daemon.set(metrics_file=tmp_path / "ebph.prom")
    wait_for((tmp_path / "ebph.prom").exists)
    daemon.set(metrics_file=tmp_path / "mistyped/ebph.prom")
    wait_for(lambda: daemon.status()["degraded"])
    assert (tmp_path / "ebph.prom").exists()  # its age is then all that can raise an alert
    daemon.set(metrics_file="off")
    wait_for(lambda: not (tmp_path / "ebph.prom").exists())

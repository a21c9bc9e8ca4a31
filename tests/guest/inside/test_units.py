"""Workloads under a real systemd, as the installed service sees them."""

from pathlib import Path

from tests.guest.inside.service import JOB, SERVICE
from tests.harness import run

UNIT = """
[Service]
Type=oneshot
PrivateTmp=yes
ProtectSystem=yes
EnvironmentFile=-/opt/job.env
ExecStart=/bin/sh -c 'exec /usr/bin/touch /var/log/job.log $$EXTRA'
"""


def test_running_services_were_adopted_by_their_units():
    rows = {row["name"]: row for row in SERVICE.ask("workloads")}
    assert rows["systemd-journald.service"]["kind"] == "unit"
    assert rows["systemd-journald.service"]["processes"] == 1
    assert [row["workload"] for row in SERVICE.ask("processes") if row["pid"] == 1] == [None]


def test_a_unit_is_quiet_when_it_starts_again_and_names_what_is_new():
    Path(f"/etc/systemd/system/{JOB}").write_text(UNIT)
    run("systemctl", "start", JOB.replace("@", "@first"))
    SERVICE.ask("normalize", workload=JOB)
    run("systemctl", "daemon-reexec")
    Path("/opt/job.env").write_text("EXTRA=/var/log/decoy.sh\n")
    run("systemctl", "start", JOB.replace("@", "@second"))
    [incident] = [row for row in SERVICE.ask("incidents") if row["workload"] == JOB]
    assert incident["accesses"] == [{"kind": "write", "object": "/var/log/decoy.sh"}]
    assert incident["unit"] == JOB.replace("@", "@second")

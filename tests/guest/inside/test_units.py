"""Workloads under a real systemd, as the installed service sees them."""

from pathlib import Path

from tests.guest.inside.service import JOB, SERVICE
from tests.harness import run, wait_for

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


SHOP = """
[Service]
StateDirectory=shop
DynamicUser=yes
Restart=always
ExecStart=/usr/bin/bash /opt/shop.sh
ExecReload=/usr/bin/kill -HUP $MAINPID
"""
SHOP_SCRIPT = """
trap ': >$STATE_DIRECTORY/reloaded.db' HUP
[ -e $STATE_DIRECTORY/reloaded.db ] && /usr/bin/uname
while :; do sleep 0.2; done
"""


def test_a_first_reload_is_quiet_but_a_restart_after_a_crash_teaches_nothing():
    def alarms():
        rows = SERVICE.ask("incidents", workload="shop.service", severity="medium")
        return [row["reason"] for row in rows]

    Path("/etc/systemd/system/shop.service").write_text(SHOP)
    Path("/opt/shop.sh").write_text(SHOP_SCRIPT)
    run("systemctl", "start", "shop")
    wait_for(lambda: "/usr/bin/sleep" in str(SERVICE.ask("baseline", name="shop.service")))
    SERVICE.ask("reset", workload="shop.service")  # as if it had started before ebpH
    SERVICE.ask("add_entry", workload="shop.service", kind="run", object="/usr/bin/sleep")
    wait_for(lambda: "libc.so" in str(SERVICE.ask("baseline", name="shop.service")))
    SERVICE.ask("normalize", workload="shop.service")
    run("systemctl", "reload", "shop")
    wait_for(Path("/var/lib/shop/reloaded.db").exists)
    assert not alarms()
    run("systemctl", "kill", "--signal=SEGV", "shop")
    [reason] = wait_for(lambda: [it for it in alarms() if "/usr/bin/uname" in it])
    assert reason.endswith("in a restart that nobody ordered")
    run("systemctl", "stop", "shop")


def test_each_run_of_a_command_by_systemd_run_is_the_same_job():
    for _ in range(2):
        run("systemd-run", "--wait", "/usr/bin/tty", "--version")
    names = [row["name"] for row in SERVICE.ask("workloads")]
    assert [it for it in names if it.startswith("run-") or it.endswith("/tty")] == [
        "job:root:/usr/bin/tty"
    ]

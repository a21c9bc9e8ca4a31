"""`ebph-admin check`, as Nagios runs it."""

from tests.harness import run, wait_for


def test_the_exit_status_follows_incidents_health_and_monitoring(own, play, tmp_path):
    def check(*arguments):
        result = own.admin("check", *arguments, check=False)
        [line] = (result.stdout + result.stderr).splitlines()
        assert line.count("|") <= 1
        return result.returncode, line

    assert check() == (
        2,
        f"EBPH CRITICAL - not monitoring: no daemon is running at {own.paths.socket}",
    )
    own.start().train(play, 39, then="lock")
    status, line = check()
    assert status == 0
    assert line.startswith("EBPH OK - monitoring; open incidents: none | low=0 medium=0 high=0 ")
    for call, count, expected in ((110, 1, 1), (41, 2, 2)):
        run(play, call)
        own.reported(play, count)
        assert check()[0] == expected
    own.ask("dismiss", open=True)
    assert check()[0] == 0
    with own.stalled():
        assert check("-t", "1") == (
            2,
            "EBPH CRITICAL - not monitoring: the daemon did not answer: timed out",
        )
    own.set(metrics_file=tmp_path / "a|b/missing")
    wait_for(lambda: own.status()["degraded"])
    assert check()[0] == 1
    own.ask("off")
    assert check()[1].startswith("EBPH CRITICAL - monitoring is off")
    without_rights = "setpriv", "--reuid=65534", own.bin / "ebph-admin", "--root", own.root
    assert run(*without_rights, "check", check=False).returncode == 3

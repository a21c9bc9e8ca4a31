"""ebph-bench."""

import json

from tests.harness import BIN, assert_one_line, built, run


def test_counts_are_exact_and_times_include_waiting():
    script = f"{built('vfork_exec')} /bin/sleep 0.2; for i in 1 2 3; do {built('i386')}; done; echo"
    report = json.loads(
        run(BIN / "ebph-bench", "syscalls", "--json", "--", "sh", "-c", script).stdout
    )
    calls = {row["call"]: row for row in report["calls"]}
    assert [calls[name]["count"] for name in ("execve", "write", "clock_nanosleep")] == [6, 4, 1]
    assert calls["clock_nanosleep"]["mean_ns"] >= 200_000_000


def test_not_root():
    result = run("unshare", "--user", BIN / "ebph-bench", "syscalls", "--", "true", check=False)
    assert_one_line(result, 1, "must run as root")

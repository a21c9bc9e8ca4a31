"""ebph-admin doctor, with no daemon."""

import json

from tests.harness import BIN, IN_GUEST, run


def test_a_fit_host(own):
    own.share_cache()
    report = json.loads(own.admin("doctor", "--json").stdout)
    results = {check["name"]: check["result"] for check in report["checks"]}
    optional = [results.pop(name) for name in ("get_signal kretprobe", "fexit", "BPF LSM")]
    assert optional == ["ok", "ok", "ok"] or not IN_GUEST
    assert set(results.values()) == {"ok"}
    assert results.keys() >= {"privileges", "bcc", "BTF", "sys_exit", "uprobes", "lockdown"}


def test_each_failure_has_a_remedy(own):
    own.paths.settings.parent.mkdir(parents=True)
    own.paths.settings.write_text("hooks = 3")
    (own.root / "var").touch()
    command = f"mount -t tmpfs none /sys/kernel/btf; {BIN}/ebph-admin doctor --root {own.root}"
    result = run(
        "unshare", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-c", command, check=False
    )
    lines = result.stdout.splitlines()
    failures = {
        line[8:].partition(":")[0]: lines[i + 1]
        for i, line in enumerate(lines)
        if line[:6] == "failed"
    }
    assert result.returncode == 1
    assert "CONFIG_DEBUG_INFO_BTF" in failures["BTF"]
    assert "--pid=host" in failures["PID namespace"]
    assert "full or exit-only" in failures["settings"]
    assert "root can write" in failures["log directory"]
    assert "skipped sys_exit: needs BTF" in lines

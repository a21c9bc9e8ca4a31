"""The result of `ebph-admin status`, laid out for people."""

from ebph.console import print_fields
from ebph.text import local_time
from ebph.wire import replies
from ebph.wire.counters import LOSSES, total_losses

_ACTIVITY = (
    *("rare_calls", "runs_of_drift", "profiles_expired"),
    *("delays", "delays_audited", "execs_refused", "execs_audited"),
)
"""The counters that `status` prints beside the losses."""
_EXEC_REFUSALS = {"lsm": "EPERM, through BPF LSM", "kill": "SIGKILL, for lack of BPF LSM"}


def _scope(scope: replies.Scope) -> str:
    parts = [f"descendants of PID {scope['under']}"] if scope["under"] else []
    parts += [f"cgroup {scope['cgroup']}"] if scope["cgroup"] else []
    return ", within ".join(parts) or "the whole host"


def _workloads(status: replies.Status) -> str:
    if not status["settings"]["baselines"]:
        return f"{status['workloads']:,}, but baselines are off"
    parts = [f"{count:,} {name}" for name, count in status["workloads_by_status"].items() if count]
    return f"{status['workloads']:,}" + (f" ({', '.join(parts)})" if parts else "")


def print_status(status: replies.Status) -> None:
    """Print the result of `status`."""
    settings = status["settings"]
    counted = [
        (name.replace("_", " ").capitalize(), f"{count:,}")
        for name, count in status["counters"].items()
        if count and (name in LOSSES or name in _ACTIVITY)
    ]
    print_fields(
        [
            ("Monitoring", "on" if status["monitoring"] else "off"),
            ("Health", "degraded" if status["degraded"] else "good"),
            *(("Problem", problem) for problem in status["problems"]),
            ("Daemon", f"ebpH {status['version']}, PID {status['pid']}"),
            ("Started", local_time(status["started"])),
            ("Scope", _scope(status["scope"])),
            ("Hooks", f"{status['hooks']} ({', '.join(status['attached'])})"),
            ("Response", f"{status['response']}, with {status['held']} processes held"),
            ("Exec refusal", _EXEC_REFUSALS[status["exec_refusal"]]),
            ("System calls", f"{status['syscalls']:,}"),
            ("Processes", f"{status['processes']:,}"),
            ("Threads", f"{status['threads']:,} of {settings['max_threads']:,}"),
            ("Profiles", f"{status['profiles']:,} of {settings['max_profiles']:,}"),
            ("Workloads", _workloads(status)),
            ("Last save", local_time(status["last_save"]) if status["last_save"] else "none yet"),
            ("Anomalies", f"{status['anomalies']:,}"),
            ("New accesses", f"{status['new_accesses']:,}"),
            ("Incidents", f"{status['incidents']:,}"),
            ("Losses", f"{total_losses(status['counters']):,}"),
            ("Lost events", f"{status['lost_events']:,}"),
            *counted,
        ]
    )

"""The result of `ebph-admin status`, laid out for people."""

from collections.abc import Mapping

from ebph.console import print_fields
from ebph.model.baselines.access import KINDS
from ebph.model.incident import SEVERITIES, Severity
from ebph.text import counted, listing, local_minute, local_time, printable, shortened_path
from ebph.wire import replies
from ebph.wire.counters import LOSSES, count_in_words, losses_in_words
from ebph.wire.report import Protection

_ACTIVITY = (
    *("rare_calls", "runs_of_drift", "findings_muted", "profiles_expired"),
    *("delays", "delays_audited", "execs_refused", "execs_audited"),
)
"""The counters that `status` prints beside the losses."""
_NAME_WIDTH = 60
_EXEC_REFUSALS = {"lsm": "EPERM, through BPF LSM", "kill": "SIGKILL, for lack of BPF LSM"}


def _scope(scope: replies.Scope) -> str:
    parts = [f"descendants of PID {scope['under']}"] if scope["under"] else []
    parts += [f"cgroup {scope['cgroup']}"] if scope["cgroup"] else []
    return ", within ".join(parts) or "the whole host"


def _hooks(status: replies.Status) -> str:
    remark = "; no profile learns or checks" if status["hooks"] == "accesses" else ""
    return f"{status['hooks']} ({', '.join(status['attached'])}){remark}"


def _workloads(status: replies.Status) -> str:
    if not status["settings"]["baselines"]:
        return f"{status['workloads']:,}, but baselines are off"
    parts = [f"{count:,} {name}" for name, count in status["workloads_by_status"].items() if count]
    return f"{status['workloads']:,}" + (f" ({', '.join(parts)})" if parts else "")


def _protected(status: Protection) -> str:
    total, checked, coverage = status["processes"], status["processes_checked"], status["coverage"]
    if not status["monitoring"]:
        return "nothing, since monitoring is off; `ebph-admin on` resumes it"
    if not total:
        return "no process with a profile is running"
    share = f"{checked:,} of {counted(total, 'process', 'processes')} ({100 * checked // total}%)"
    ways = f": {coverage['by_baseline']:,} by a baseline, {coverage['by_profile']:,} by a profile"
    return share + (ways if checked else "")


def _until(when: float) -> str:
    return f"until {local_minute(when)} or later"


def _learning(coverage: replies.Coverage) -> list[str]:
    sorts = {"workload": coverage["workloads"], "program": coverage["programs"]}
    return [
        f"{it['learning']:,} of {counted(it['running'], f'running {noun}')}, {_until(it['until'])}"
        for noun, it in sorts.items()
        if it["until"] is not None
    ]


def _unchecked(coverage: replies.Coverage) -> list[str]:
    lines = [
        f"{shortened_path(printable(it['name']), _NAME_WIDTH)} "
        f"({counted(it['processes'], 'process', 'processes')}), "
        + (
            f"{it['status']} {_until(it['until'])}"
            if it["until"]
            else f"open: it never settled on {listing(list(it['open_kinds']), len(KINDS))}"
        )
        for it in coverage["unchecked"]
    ]
    if more := coverage["more_unchecked"]:
        lines.append(f"and {more:,} more; see `ebph-ps` and `ebph-ps -w`")
    return lines


def _response(status: replies.Status) -> str:
    """The setting, how much is enforced, and how many processes are held."""
    enforced, parts = status["enforced"], [str(status["response"])]
    counts = {"program": enforced["programs"], "workload": enforced["workloads"]}
    if targets := " and ".join(counted(count, noun) for noun, count in counts.items() if count):
        parts = [f"enforce for {targets}"]
        parts += [] if status["response"] == "enforce" else [f"otherwise {status['response']}"]
    if status["held"]:
        parts.append(f"{counted(status['held'], 'process', 'processes')} held")
    return ", ".join(parts)


def _enforced(enforced: replies.Enforced) -> list[str]:
    lines = [
        f"{'workload' if place < enforced['workloads'] else 'program'} "
        f"{shortened_path(printable(name), _NAME_WIDTH)}"
        for place, name in enumerate(enforced["targets"])
    ]
    if more := enforced["programs"] + enforced["workloads"] - len(lines):
        lines.append(f"and {more:,} more; see `ebph-admin response`")
    return [*lines, "`ebph-admin response off --all` ends it all"] if lines else []


def labelled(label: str, lines: list[str]) -> list[tuple[str, str]]:
    """Some lines as fields, of which the first has the label."""
    return [("" if place else label, line) for place, line in enumerate(lines)]


def coverage_fields(status: Protection) -> list[tuple[str, str]]:
    """How much is protected, what is still learning and until when, as labels and values."""
    fields = [("Protected", _protected(status))]
    if status["monitoring"]:
        fields += labelled("Learning", _learning(status["coverage"]) or ["nothing that is running"])
        fields += labelled("Not checked", _unchecked(status["coverage"]))
    if mutes := status["coverage"]["mutes"]:
        fields.append(("Muted", f"{counted(mutes, 'mute')} in force; see `ebph-admin mutes`"))
    return fields


def by_severity(counts: Mapping[Severity, int]) -> str:
    """Numbers of incidents in words, the gravest first: `1 high, 3 low`."""
    return ", ".join(f"{counts[it]:,} {it}" for it in reversed(SEVERITIES) if counts[it]) or "none"


def print_status(status: replies.Status) -> None:
    """Print the result of `status`."""
    settings = status["settings"]
    counters = [
        (name.replace("_", " ").capitalize(), count_in_words(name, status["counters"]))
        for name, count in status["counters"].items()
        if count and (name in LOSSES or name in _ACTIVITY)
    ]
    print_fields(
        [
            *coverage_fields(status),
            ("Open incidents", by_severity(status["incidents_open"])),
            ("Monitoring", "on" if status["monitoring"] else "off"),
            ("Health", "degraded" if status["degraded"] else "good"),
            *(("Problem", problem) for problem in status["problems"]),
            ("Daemon", f"ebpH {status['version']}, PID {status['pid']}"),
            ("Started", local_time(status["started"])),
            ("Scope", _scope(status["scope"])),
            ("Hooks", _hooks(status)),
            ("Response", _response(status)),
            *labelled("Enforced", _enforced(status["enforced"])),
            ("Exec refusal", _EXEC_REFUSALS[status["exec_refusal"]]),
            ("System calls", f"{status['syscalls']:,}"),
            ("Processes", f"{status['processes']:,}"),
            ("Threads", f"{status['threads']:,} of {settings['max_threads']:,}"),
            ("Profiles", f"{status['profiles']:,} of {settings['max_profiles']:,}"),
            ("Workloads", _workloads(status)),
            ("Last save", local_time(status["last_save"]) if status["last_save"] else "none yet"),
            ("Anomalies", f"{status['anomalies']:,}"),
            ("New accesses", f"{status['new_accesses']:,}"),
            ("Incidents", f"{status['incidents']:,} since the start"),
            ("Losses", losses_in_words(status["counters"])),
            ("Lost events", f"{status['lost_events']:,}"),
            *counters,
        ]
    )

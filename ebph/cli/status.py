"""`ebph-admin status`: a summary that fits one screen, or every figure."""

import argparse
from collections.abc import Mapping
from typing import Any

from ebph import console
from ebph.cli.asking import show
from ebph.model.baselines.access import KINDS
from ebph.model.incident import SEVERITIES, Severity
from ebph.text import counted, listing, local_minute, local_time, printable, shortened_path
from ebph.wire import commands, replies
from ebph.wire.counters import CONSEQUENCES, LOSSES, count_in_words, losses_in_words, total_missed
from ebph.wire.report import Protection

_ACTIVITY = (
    *("rare_calls", "runs_of_drift", "findings_muted", "profiles_expired"),
    *("delays", "delays_audited", "execs_refused", "execs_audited"),
)
"""The counters that `status --verbose` prints beside the losses."""
_NAME_WIDTH = 60
_VALUE_WIDTH = 64
"""What a line of 80 columns has left after the summary's labels."""
_LEAST_NAME_WIDTH = 24
_PROBLEMS_SHOWN = 2
_LOSSES_NAMED = 2
_SEE_VERBOSE = "see `ebph-admin status --verbose`"
_EXEC_REFUSALS = {"lsm": "EPERM, through BPF LSM", "kill": "SIGKILL, for lack of BPF LSM"}


def add_command(subcommands: Any) -> None:
    """Add `status` to ebph-admin."""
    command = console.add_command(
        subcommands,
        "status",
        "show what is protected, what is learning, and any problems",
        "A process is protected once its profile, or every kind in its baseline, is checked; "
        "but never while a kind is open.",
    )
    command.add_argument(
        "-v", "--verbose", action="store_true", help="also show totals, hooks and each loss"
    )
    command.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> None:
    show(arguments, commands.STATUS, print_everything if arguments.verbose else print_summary)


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


def _unchecked(coverage: replies.Coverage, *, brief: bool) -> list[str]:
    """A line for each workload or program that is not checked. A brief one fits 80 columns."""
    lines = []
    for it in coverage["unchecked"]:
        if not it["until"]:
            why = f"open: it never settled on {listing(list(it['open_kinds']), len(KINDS))}"
        else:
            why = it["status"] if brief else f"{it['status']} {_until(it['until'])}"
        rest = f" ({counted(it['processes'], 'process', 'processes')}), {why}"
        width = max(_VALUE_WIDTH - len(rest), _LEAST_NAME_WIDTH) if brief else _NAME_WIDTH
        lines.append(shortened_path(printable(it["name"]), width) + rest)
    if more := coverage["more_unchecked"]:
        lines.append(f"and {more:,} more; see `ebph-ps` and `ebph-ps -w`")
    return lines


def _unwatched(coverage: replies.Coverage) -> list[str]:
    """A line on the processes whose accesses no baseline will ever check in full."""
    parts = {
        "in logins (sensitive acts only)": coverage["in_logins"],
        "in no workload": coverage["without_baseline"],
    }
    counts = ", ".join(f"{count:,} {words}" for words, count in parts.items() if count)
    return [counts] if counts else []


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


def _notifications(state: replies.Notifications) -> str:
    if not state["receivers"]:
        return "no receivers"
    summary = f"{counted(state['receivers'], 'receiver')}, {state['undelivered']:,} undelivered"
    return summary + ("" if state["running"] else "; ebph-notify is not running")


def labelled(label: str, lines: list[str]) -> list[tuple[str, str]]:
    """Lines as fields for `print_fields`. Only the first gets the label."""
    return [("" if place else label, line) for place, line in enumerate(lines)]


def coverage_fields(status: Protection, *, brief: bool = False) -> list[tuple[str, str]]:
    """How much is protected, what is still learning and until when, as labels and values."""
    fields = [("Protected", _protected(status))]
    if status["monitoring"]:
        fields += labelled("Learning", _learning(status["coverage"]) or ["nothing that is running"])
        fields += labelled("Not checked", _unchecked(status["coverage"], brief=brief))
        fields += labelled("No baseline", _unwatched(status["coverage"]))
    if mutes := status["coverage"]["mutes"]:
        fields.append(("Muted", f"{counted(mutes, 'mute')} in force; see `ebph-admin mutes`"))
    return fields


def by_severity(counts: Mapping[Severity, int]) -> str:
    """Numbers of incidents in words, the most severe first: `1 high, 3 low`."""
    return ", ".join(f"{counts[it]:,} {it}" for it in reversed(SEVERITIES) if counts[it]) or "none"


def _problems(problems: list[str]) -> list[tuple[str, str]]:
    """The first few problems in full, and how many more there are."""
    fields = [("Problem", problem) for problem in problems[:_PROBLEMS_SHOWN]]
    if more := len(problems[_PROBLEMS_SHOWN:]):
        fields.append(("", f"and {more:,} more; {_SEE_VERBOSE}"))
    return fields


def _losses(status: replies.Status) -> list[str]:
    """The total of the losses, then their main kinds. Those that may hide an incident lead."""
    counts = status["counters"]
    names = [name for name in LOSSES if counts.get(name) and name not in CONSEQUENCES]
    names.sort(key=lambda name: (total_missed({name: counts[name]}), counts[name]), reverse=True)
    kinds = [listing([name.replace("_", " ") for name in names], _LOSSES_NAMED)] if names else []
    return [losses_in_words(counts), *(f"counted under {each}" for each in kinds)]


def print_summary(status: replies.Status) -> None:
    """Print what an administrator may have to act on, in 24 lines or fewer."""
    started = local_minute(status["started"])
    response = [_response(status)]
    if status["enforced"]["targets"]:
        response.append("`ebph-admin response` lists them; `response off --all` ends it")
    limited_hooks = ["accesses; no profile learns or checks"] * (status["hooks"] == "accesses")
    console.print_fields(
        [
            *coverage_fields(status, brief=True),
            ("Open incidents", by_severity(status["incidents_open"])),
            ("Health", "degraded" if status["degraded"] else "good"),
            *_problems(status["problems"]),
            *labelled("Losses", _losses(status)),
            *labelled("Response", response),
            ("Scope", _scope(status["scope"])),
            *labelled("Hooks", limited_hooks),
            ("Daemon", f"ebpH {status['version']}, PID {status['pid']}, started {started}"),
        ]
    )


def print_everything(status: replies.Status) -> None:
    """Print the result of `status --verbose`."""
    settings = status["settings"]
    counters = [
        (name.replace("_", " ").capitalize(), count_in_words(name, status["counters"]))
        for name, count in status["counters"].items()
        if count and (name in LOSSES or name in _ACTIVITY)
    ]
    console.print_fields(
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
            ("Notifications", _notifications(status["notifications"])),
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

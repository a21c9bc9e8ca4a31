"""The counters of `status`, and which of them are losses."""

from collections.abc import Mapping
from typing import Any, Literal

CounterName = Literal[
    # Kept by the kernel side. The daemon adds to some.
    "anomalies_lost",
    "anomalies_limited",
    "rare_calls",
    "delays",
    "delays_audited",
    "delays_skipped",
    "execs_refused",
    "execs_audited",
    "calls_excused",
    "records_lost",
    "evidence_refused",
    "evidence_limited",
    "notices_lost",
    "notices_limited",
    "unwatched_calls",
    "threads_refused",
    "profiles_refused",
    "pairs_refused",
    "lineage_refused",
    "scripts_missed",
    "windows_cut",
    "handlers_too_deep",
    "handlers_by_kretprobe",
    "handlers_by_tracepoint",
    "accesses_missed",
    "accesses_unlearnt",
    "accesses_unplaced",
    "origins_refused",
    "names_in_doubt",
    "hook_runs_skipped",
    # Kept by the daemon.
    "anomalies_delivered",
    "log_lines_lost",
    "journald_lost",
    "syslog_lost",
    "notifications_dropped",
    "subscriber_lines_lost",
    "profiles_damaged",
    "profiles_left_out",
    "profiles_expired",
    "profiles_evicted",
    "hashes_missed",
    "evidence_dropped",
    "evidence_skipped",
    "runs_of_drift",
    "findings_muted",
    "incidents_dropped",
    "incidents_cut",
    "incidents_damaged",
    "workloads_refused",
    "baselines_evicted",
    "baselines_damaged",
    "programs_evicted",
    "containers_unnamed",
    "events_failed",
]
Counters = dict[CounterName, int]

_FULL_OR_BEHIND = (
    "If `status` shows the profiles near their limit, raise max_profiles and restart; "
    "otherwise the daemon fell behind."
)
LOSSES: dict[CounterName, str | None] = {
    "anomalies_lost": "{} anomaly events were lost: the daemon fell behind, or a CPU was offline.",
    "anomalies_limited": (
        "{} anomalies were counted but not logged. See event_burst and event_rate."
    ),
    "notices_lost": (
        "{} events other than anomalies were lost: the daemon fell behind, or a CPU was offline."
    ),
    "notices_limited": (
        "{} events other than anomalies were not logged. See event_burst and event_rate."
    ),
    "threads_refused": "The thread table was full {} times. Raise max_threads, and restart.",
    "profiles_refused": "A program got no profile {} times. " + _FULL_OR_BEHIND,
    "profiles_evicted": "{} profiles were evicted for new ones. Raise max_profiles, and restart.",
    "pairs_refused": "{} pairs were not learnt, for lack of memory. " + _FULL_OR_BEHIND,
    "lineage_refused": (
        "{} paths were not recorded: a file that replaces one inherits its profile a moment late."
    ),
    "scripts_missed": "{} scripts could not be identified, and got their interpreter's profile.",
    "incidents_dropped": "{} incidents were evicted before they expired. Raise max_incidents.",
    "incidents_cut": "{} incidents were ended early, and are kept: too many were active.",
    "evidence_refused": (
        "{} recordings of evidence were not begun: too many were already running, "
        "or the workload had only just started."
    ),
    "evidence_dropped": "{} recordings were evicted to save space. Raise evidence_budget_mib.",
    "evidence_skipped": (
        "{} recordings were left out of incidents that had eight. No setting changes that."
    ),
    "records_lost": (
        "{} calls are missing from recordings: the daemon, the disk or the reader fell behind, "
        "or `record` reached its --max-mib."
    ),
    "delays_skipped": (
        "{} calls were not held: their process was traced or stopping, or too many were held."
    ),
    "accesses_missed": (
        "{} accesses were not judged: their workload used new objects too fast. "
        "Each is judged if it comes again."
    ),
    "accesses_unlearnt": (
        "{} accesses came too fast to be learnt. Each is learnt if it comes again."
    ),
    "origins_refused": "{} processes briefly had no workload: too many started at the same time.",
    "workloads_refused": "{} workloads got no baseline: too many are running or checked.",
    "baselines_evicted": "{} baselines of idle workloads were evicted for new ones.",
    "programs_evicted": "{} known programs were evicted. Each is reported as new if it runs again.",
    "containers_unnamed": (
        "{} containers have no name: their runtime's files were not found. See runtime_folders."
    ),
    "events_failed": "{} events hit a bug in ebpH, and were skipped. events.jsonl has the trace.",
    "log_lines_lost": "{} lines did not reach a log.",
    "journald_lost": "{} events did not reach journald.",
    "syslog_lost": "{} events did not reach syslog.",
    "notifications_dropped": (
        "{} notifications waited too long for a receiver, which will only be told their number."
    ),
    "hook_runs_skipped": "The kernel skipped {} runs of ebpH's programs.",
    "unwatched_calls": None,
    "handlers_too_deep": None,
    "windows_cut": None,
    "calls_excused": None,
    "evidence_limited": None,
    "subscriber_lines_lost": None,
    "hashes_missed": None,
    "accesses_unplaced": None,
    "names_in_doubt": None,
    "baselines_damaged": None,
    "incidents_damaged": None,
    "profiles_damaged": None,
    "profiles_left_out": None,
}
"""Each counter of something dropped, refused or missed, with the warning that it raises, if any."""

CONSEQUENCES = (
    *("unwatched_calls", "windows_cut", "calls_excused"),
    *("accesses_unplaced", "evidence_limited"),
)
"""The losses that only follow from another loss, a command, a hold or a recurring finding."""


_ONLY_DETAIL = frozenset[CounterName](
    (
        *("anomalies_limited", "notices_limited", "incidents_cut", "delays_skipped"),
        *("evidence_refused", "evidence_dropped", "evidence_skipped", "records_lost"),
        *("log_lines_lost", "journald_lost", "syslog_lost", "subscriber_lines_lost"),
        "notifications_dropped",
        *("containers_unnamed", "lineage_refused", "hashes_missed", "names_in_doubt"),
        *("profiles_evicted", "baselines_evicted", "programs_evicted", "accesses_unlearnt"),
    )
)
"""The losses that leave nothing unchecked. Any other loss may hide an incident."""


def _may_hide_an_incident(name: str) -> bool:
    return name in LOSSES and name not in _ONLY_DETAIL and name not in CONSEQUENCES


def total_missed(counts: Mapping[Any, int]) -> int:
    """How many losses left something unchecked, or threw a finding away."""
    return sum(count for name, count in counts.items() if _may_hide_an_incident(name))


def total_losses(counts: Mapping[Any, int]) -> int:
    """The total of losses that `status` and ebph-top show. It leaves out CONSEQUENCES."""
    return sum(counts.get(name, 0) for name in LOSSES if name not in CONSEQUENCES)


def losses_in_words(counts: Mapping[Any, int]) -> str:
    """The total of the losses, and whether anything was missed."""
    total = total_losses(counts)
    if missed := total_missed(counts):
        return f"{total:,}, of which {missed:,} may have hidden an incident"
    return f"{total:,}, but no incident was missed" if total else "none"


def count_in_words(name: str, counts: Mapping[Any, int]) -> str:
    """A counter's value, with a remark if that loss may hide an incident."""
    return f"{counts[name]:,}" + (" (may hide an incident)" if _may_hide_an_incident(name) else "")


def lost_events(counters: Counters) -> int:
    """How many events the kernel side sent that never reached the daemon."""
    return counters["anomalies_lost"] + counters["notices_lost"]

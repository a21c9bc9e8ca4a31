"""The counters of `status`, and which of them are losses."""

from typing import Literal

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
    # Kept by the daemon.
    "anomalies_delivered",
    "log_lines_lost",
    "journald_lost",
    "syslog_lost",
    "subscriber_lines_lost",
    "hook_runs_skipped",
    "profiles_damaged",
    "profiles_left_out",
    "profiles_expired",
    "profiles_evicted",
    "hashes_missed",
    "evidence_dropped",
    "runs_of_drift",
    "incidents_dropped",
]
Counters = dict[CounterName, int]

LOSSES: dict[CounterName, str | None] = {
    "anomalies_lost": "{} anomaly events were lost: the daemon fell behind.",
    "anomalies_limited": "{} anomalies were counted but not logged. See event_rate.",
    "notices_lost": "{} events other than anomalies were lost: the daemon fell behind.",
    "notices_limited": "{} events other than anomalies were not logged. See event_rate.",
    "threads_refused": "The thread table was full {} times. Raise max_threads.",
    "profiles_refused": "The profile table was full {} times. Raise max_profiles.",
    "profiles_evicted": "{} profiles gave way to new programs. Raise max_profiles.",
    "pairs_refused": "{} pairs found no memory and were not learnt. Raise max_profiles.",
    "lineage_refused": "{} paths were not recorded: a replacement there inherits a moment late.",
    "scripts_missed": "{} scripts could not be identified, and got their interpreter's profile.",
    "incidents_dropped": "{} incidents were dropped before their time. Raise max_incidents.",
    "evidence_refused": "{} anomalous threads were not recorded: too many were at once.",
    "evidence_dropped": "{} recordings were dropped before their time. See evidence_budget_mib.",
    "records_lost": "{} calls are missing from recordings: the daemon or the reader fell behind.",
    "delays_skipped": "{} calls were not held: their process was traced or stopping.",
    "log_lines_lost": "{} lines did not reach a log.",
    "journald_lost": "{} events did not reach journald.",
    "syslog_lost": "{} events did not reach syslog.",
    "hook_runs_skipped": "The kernel skipped {} runs of ebpH's programs.",
    "unwatched_calls": None,
    "handlers_too_deep": None,
    "windows_cut": None,
    "calls_excused": None,
    "subscriber_lines_lost": None,
    "profiles_damaged": None,
    "profiles_left_out": None,
}
"""Each counter of something dropped, refused or missed, with the warning that it raises, if any."""

_CONSEQUENCES = "unwatched_calls", "windows_cut", "calls_excused"


def total_lost(counters: Counters) -> int:
    """All losses as one number, less those that follow from another loss, a command or a hold."""
    return sum(counters[name] for name in LOSSES if name not in _CONSEQUENCES)


def lost_events(counters: Counters) -> int:
    """How many events the kernel side sent that never reached the daemon."""
    return counters["anomalies_lost"] + counters["notices_lost"]

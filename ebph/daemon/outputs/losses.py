"""Saying so, when something is dropped, full or missed."""

import time

from ebph.daemon.outputs.events import Outputs

_REPEAT_SECONDS = 60

_WARNINGS = {
    "anomalies_lost": "{} anomaly events were lost: the daemon fell behind.",
    "anomalies_limited": "{} anomalies were counted but not logged. See event_rate.",
    "notices_lost": "{} events other than anomalies were lost: the daemon fell behind.",
    "notices_limited": "{} events other than anomalies were not logged. See event_rate.",
    "threads_refused": "The thread table was full {} times. Raise max_threads.",
    "profiles_refused": "The profile table was full {} times. Raise max_profiles.",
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
}
# The rest raise no warning: they have an event of their own, or follow from another loss.
LOSSES = (
    *_WARNINGS,
    *(
        "unwatched_calls",
        "handlers_too_deep",
        "windows_cut",
        "calls_excused",
        "subscriber_lines_lost",
    ),
    *("profiles_damaged", "profiles_left_out"),
)


class LossReporter:
    """Warns when a counter of losses moves: at once, and then at most once a minute."""

    def __init__(self, outputs: Outputs) -> None:
        self._outputs = outputs
        self._reported = dict.fromkeys(_WARNINGS, 0)
        self._quiet_until = dict.fromkeys(_WARNINGS, 0.0)

    def report(self, counters: dict[str, int], *, final: bool = False) -> None:
        """Warn of what was lost since the last warning."""
        now = time.monotonic()
        for name, warning in _WARNINGS.items():
            count = counters[name] - self._reported[name]
            if count and (final or now >= self._quiet_until[name]):
                self._reported[name], self._quiet_until[name] = (
                    counters[name],
                    now + _REPEAT_SECONDS,
                )
                self._outputs.emit(
                    "warning", message=warning.format(count), counter=name, count=count
                )

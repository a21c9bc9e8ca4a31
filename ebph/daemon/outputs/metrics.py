"""The daemon's status as Prometheus metrics. No label has a value that a process could choose."""

import time
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from ebph.wire import replies
from ebph.wire.counters import CONSEQUENCES, LOSSES, CounterName

_LOSSES_HELP = (
    "What was dropped, refused or missed. "
    f"The losses of `status` and ebph-top are the sum, less {', '.join(CONSEQUENCES)}."
)
_RESPONSES: dict[tuple[str, str], CounterName] = {
    ("delay", "enforce"): "delays",
    ("delay", "audit"): "delays_audited",
    ("exec", "enforce"): "execs_refused",
    ("exec", "audit"): "execs_audited",
}


def _family(name: str, text: str, values: Any, *labels: str) -> Any:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"ebph_{name}", text, labels=labels)
    for key, value in values.items() if labels else [((), values)]:
        family.add_metric([key] if isinstance(key, str) else key, float(value))
    return family


def _families(status: replies.Status) -> Iterator[Any]:
    counters, settings = status["counters"], status["settings"]
    about = {(status["version"], status["hooks"], status["response"]): 1}
    yield _family("info", "How the daemon runs.", about, "version", "hooks", "response")
    yield _family("monitoring", "1 while calls are counted.", status["monitoring"])
    yield _family("problems", "Problems that `ebph-admin status` lists.", len(status["problems"]))
    yield _family("start_time_seconds", "When the daemon started.", status["started"])
    yield _family("sample_timestamp_seconds", "When these figures were taken.", time.time())
    saved = status["last_save"] or status["started"]
    yield _family("last_save_timestamp_seconds", "The last save, or else the start.", saved)
    yield _family("syscalls_total", "Calls counted.", status["syscalls"])
    yield _family("anomalies_total", "Calls with a pair that is new.", status["anomalies"])
    yield _family("rare_calls_total", "Calls past rarity_limit.", counters["rare_calls"])
    new = status["new_accesses"]
    yield _family("new_accesses_total", "New accesses, each counted when it is reported.", new)
    incidents = status["incidents_by_severity"]
    yield _family("incidents_total", "Incidents that reached a severity.", incidents, "severity")
    still_open = status["incidents_open"]
    yield _family("open_incidents", "Incidents that are open now.", still_open, "severity")
    muted = counters["findings_muted"]
    yield _family("findings_muted_total", "Findings that a mute silenced.", muted)
    responses = {labels: counters[name] for labels, name in _RESPONSES.items()}
    yield _family("responses_total", "Delays and refusals.", responses, "action", "mode")
    yield _family("held_processes", "Processes that a response holds.", status["held"])
    enforced = status["enforced"]
    targets = {"program": enforced["programs"], "workload": enforced["workloads"]}
    yield _family("enforced", "Programs and workloads that are enforced.", targets, "kind")
    yield _family("processes", "Processes with a profile.", status["processes"])
    checked = status["processes_checked"]
    yield _family("checked_processes", "Processes that `status` counts as protected.", checked)
    yield _family("profiles", "Profiles.", status["profiles_by_status"], "status")
    workloads = status["workloads_by_status"]
    yield _family("workloads", "Workloads, by their baseline's status.", workloads, "status")
    lost = {name: counters[name] for name in LOSSES}
    yield _family("losses_total", _LOSSES_HELP, lost, "kind")
    fill = {
        "profiles": status["profiles"] / settings["max_profiles"],
        "threads": status["thread_entries"] / settings["max_threads"],
        "incidents": status["incidents_kept"] / settings["max_incidents"],
    }
    yield _family("table_fill_ratio", "How full a table is.", fill, "table")


def render(status: replies.Status) -> bytes:
    """The metrics of a status, in Prometheus's text format."""
    collector: Any = SimpleNamespace(collect=lambda: _families(status))
    return bytes(generate_latest(collector))

"""The samples of overhead as tables and as a chart."""

import math
import statistics
from pathlib import Path

from bench.overhead import HOOK_SETS, Overhead, Samples
from bench.overhead.cases import CALLS
from bench.report import table


def _over(times: dict[str, list[float]], setup: str, base: str) -> list[float]:
    """What a set-up adds to a base in each run, so that drift between rounds cancels."""
    return [each - other for each, other in zip(times[setup], times[base], strict=True)]


def _summary(values: list[float], divisor: float, digits: int = 0) -> str:
    """The median, and half the distance between the quartiles."""
    low, median, high = statistics.quantiles(
        [value / divisor for value in values], method="inclusive"
    )
    return f"{median:.{digits}f} ±{(high - low) / 2:.{digits}f}"


def _call_time(samples: Samples, case: str, setup: str) -> float:
    """The nanoseconds of one call, as the mean of the fastest tenth of the runs.

    A busy neighbour on the same core slows a run by more than any set-up does.
    """
    runs = sorted(samples[case][setup])
    return statistics.mean(runs[: math.ceil(len(runs) / 10)]) / CALLS[case.partition(",")[0]]


def added(samples: Samples, case: str, setup: str) -> float:
    """The nanoseconds that a set-up adds to each call of a case."""
    return _call_time(samples, case, setup) - _call_time(samples, case, "nothing")


def _call_row(samples: Samples, case: str) -> dict[str, object]:
    row: dict[str, object] = {"ns a call": case}
    row["nothing"] = round(_call_time(samples, case, "nothing"))
    for setup in sorted(samples[case].keys() - {"nothing"}):
        row[f"+ {setup}"] = round(added(samples, case, setup))
    for hooks in HOOK_SETS:
        row[f"{hooks} / floor"] = (
            f"{added(samples, case, hooks) / added(samples, case, f'floor {hooks}'):.2f}"
        )
    second = added(samples, case, "combined") - added(samples, case, "full")
    row["second signal / floor"] = f"{second / added(samples, case, 'floor full'):.2f}"
    return row


def _work_row(case: str, times: dict[str, list[float]]) -> dict[str, object]:
    row: dict[str, object] = {"% longer": case, "nothing, ms": _summary(times["nothing"], 1e6, 3)}
    percent = statistics.median(times["nothing"]) / 100
    for setup in (*HOOK_SETS, "bpftrace"):
        row[setup] = _summary(_over(times, setup, "nothing"), percent, 1) if setup in times else ""
    for hooks in HOOK_SETS:
        row[f"{hooks} beyond floor"] = _summary(_over(times, hooks, f"floor {hooks}"), percent, 1)
    return row


def _overview(samples: Samples, cases: list[str]) -> list[dict[str, object]]:
    """For each variant, the median over the benchmarks of single calls, and the worst of them."""
    rows = []
    for variant in dict.fromkeys(case.partition(", ")[2] for case in cases):
        own = [case for case in cases if case.endswith(variant)]
        row: dict[str, object] = {"added, over its floor": variant}
        for setup in (*HOOK_SETS, "combined", "bpftrace"):
            floor = "floor full" if setup in ("full", "combined") else "floor exit-only"
            ratios = {
                case: added(samples, case, setup) / added(samples, case, floor) for case in own
            }
            worst = max(ratios, key=ratios.__getitem__)
            median, name = statistics.median(ratios.values()), worst.partition(",")[0]
            row[setup] = f"{median:.2f} ({name}: {ratios[worst]:.2f})"
        rows.append(row)
    return rows


def _findings(overhead: Overhead) -> list[dict[str, object]]:
    return [
        {
            "under `full`": case,
            "anomalies in a million calls": round(1e6 * it["anomalies"] / it["syscalls"]),
            "daemon's CPU, % of the time": round(100 * it["daemon"] / it["elapsed"], 1),
        }
        for case, it in overhead.totals.items()
        if it["anomalies"] or case.partition(",")[0] not in CALLS
        if it["syscalls"]
    ]


def tables(overhead: Overhead) -> str:
    """An overview, a table of single calls, one of longer work, and one of what was found."""
    samples = overhead.samples
    single = [case for case in samples if case.partition(",")[0] in CALLS]
    rest = [_work_row(case, times) for case, times in samples.items() if case not in single]
    calls = [_call_row(samples, case) for case in single]
    return (
        table(_overview(samples, single)) + table(calls) + table(rest) + table(_findings(overhead))
    )


def chart(samples: Samples, path: Path) -> None:
    """The time that each set-up adds to a call of a normal profile."""
    from matplotlib.figure import Figure

    names = [name for name in CALLS if f"{name}, checked" in samples]
    setups = [*(each for hooks in HOOK_SETS for each in (f"floor {hooks}", hooks)), "bpftrace"]
    figure = Figure(figsize=(11, 4), layout="tight")
    axes = figure.subplots()
    colours = "#9ecae1", "#3182bd", "#fdd0a2", "#e6550d", "#969696"
    for place, (setup, colour) in enumerate(zip(setups, colours, strict=True)):
        heights = [added(samples, f"{name}, checked", setup) for name in names]
        axes.bar(
            [i + (place - 2) / 6 for i in range(len(names))],
            heights,
            1 / 6,
            label=setup,
            color=colour,
        )
    axes.set_xticks(range(len(names)), [name.replace(" ", "\n") for name in names])
    axes.set_ylabel("nanoseconds added to a call")
    axes.legend(ncols=len(setups))
    figure.savefig(path)

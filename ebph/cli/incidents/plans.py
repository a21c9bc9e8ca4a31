"""What an `accept` or a `dismiss` did, or in a dry run would do, as lines of text."""

from collections import Counter
from collections.abc import Iterator

from ebph.text import counted, listing, shortened_path
from ebph.wire import triage

_WORKLOADS_IN_SUMMARY = 16
_NAME_WIDTH = 44


def taught_lines(incident: triage.ClosedIncident, *, lists_pairs: bool = True) -> Iterator[str]:
    """What accepting an incident adds: baseline entries, pairs and trigrams."""
    if incident["accesses"]:
        whose = f"for the baseline of {incident['workload']}"
        yield f"New accesses {whose}:" if incident["entries"] else f"No new entry {whose}"
        for entry in incident["entries"]:
            yield f"  {entry['kind']} {entry['object']}"
            if entry not in incident["accesses"] and (more := triage.also_covered(entry["object"])):
                yield f"    which also lets through {more}"
    for profile in incident["profiles"]:
        whose = f"for the profile of {profile['path']} (key {profile['key']})"
        if profile["pairs"] and not lists_pairs:
            yield f"{counted(_pairs(profile), 'new pair')} {whose}"
            continue
        yield f"New pairs {whose}:" if profile["pairs"] else f"No new pair {whose}"
        for call, earlier, distances in profile["pairs"]:
            yield f"  {call} after {earlier}, at distance {listing(list(map(str, distances)), 8)}"
        if profile["trigrams"]:
            yield f"  trigrams that are no longer rare: {profile['trigrams']}"


def _pairs(profile: triage.TaughtProfile) -> int:
    return sum(len(distances) for _, _, distances in profile["pairs"])


def _by_workload(result: triage.Closed) -> dict[str, list[triage.ClosedIncident]]:
    """The incidents of each workload, those with the most severe ones first."""
    groups: dict[str, list[triage.ClosedIncident]] = {}
    for incident in result["incidents"]:
        groups.setdefault(incident["workload"] or "(no workload)", []).append(incident)
    ranked = sorted(groups.items(), key=lambda it: -sum(x["severity"] == "high" for x in it[1]))
    return dict(ranked)


def _totals(incidents: list[triage.ClosedIncident]) -> str:
    severities = Counter(it["severity"] for it in incidents)
    parts = [f"{severities[it]} {it}" for it in ("high", "medium", "low") if severities[it]]
    entries = [entry["object"] for it in incidents for entry in it["entries"]]
    pairs = sum(_pairs(profile) for it in incidents for profile in it["profiles"])
    taught = [counted(len(entries), "entry", "entries")] if entries else []
    if wildcards := sum("*" in it for it in entries):
        taught[0] += f" ({wildcards} with a *)"
    taught += [counted(pairs, "pair")] if pairs else []
    return "; ".join(filter(None, (", ".join(parts), ", ".join(taught))))


def _summary(
    result: triage.Closed, groups: dict[str, list[triage.ClosedIncident]]
) -> Iterator[str]:
    yield result["message"]
    yield f"In all: {_totals(result['incidents'])}"
    names = {it: shortened_path(it, _NAME_WIDTH) for it in list(groups)[:_WORKLOADS_IN_SUMMARY]}
    width = max(map(len, names.values()))
    yield from (f"  {shown:{width}}  {_totals(groups[name])}" for name, shown in names.items())
    if others := len(groups) - len(names):
        yield f"  and {counted(others, 'more workload')}"


def _plan(incident: triage.ClosedIncident, *, lists_pairs: bool) -> Iterator[str]:
    yield incident["message"]
    yield f"  {incident['severity']}: {incident['reason']}"
    yield from (f"  {line}" for line in taught_lines(incident, lists_pairs=lists_pairs))


def lines_of(result: triage.Closed) -> Iterator[str]:
    """A result. The dry run of several incidents has a summary, and then goes by workload."""
    incidents = result["incidents"]
    if not result["dry_run"]:
        yield from (it["message"] for it in incidents)
    elif len(incidents) == 1:
        yield from _plan(incidents[0], lists_pairs=True)
    elif groups := _by_workload(result):
        yield from _summary(result, groups)
        for name, own in groups.items():
            yield from ("", f"== {name} ==")
            yield from (line for it in own for line in _plan(it, lists_pairs=False))
    for each in result["skipped"]:
        yield f"Incident {each['id']} stays open: {each['message']}"
    if not incidents:
        yield result["message"]

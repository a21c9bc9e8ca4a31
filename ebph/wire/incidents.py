"""An incident's reason and summary fields. The daemon and replay share this."""

from os.path import basename

from ebph.model.baselines.bursts import WINDOW_SECONDS, Burst, burst_in
from ebph.model.calls import name_of
from ebph.model.incident import MAX_PROGRAMS, SENSITIVE_CALLS, Incident, NewAccess
from ebph.model.pairs import distances
from ebph.text import amount, listing, roughly
from ebph.wire.replies import IncidentSummary

# For each kind of access or way of writing, in the order of a reason: the verb if done, if tried.
_VERBS = {
    "exec": ("was entered with exec to run", ""),
    "run": ("ran", "run"),
    "script": ("had an interpreter run its own file", "have an interpreter run"),
    "privilege": ("used the privilege", "use the privilege"),
    "write": ("wrote to", "write to"),
    "empty": ("emptied", "empty"),
    "folder": ("made the folder", "make the folder"),
    "rename": ("renamed", "rename"),
    "rename to": ("renamed a file to", "rename a file to"),
    "link": ("linked", "link"),
    "setuid": ("set the setuid bit of", ""),
    "setgid": ("set the setgid bit of", ""),
    "setuid file": ("wrote to the setuid file", ""),
    "setgid file": ("wrote to the setgid file", ""),
    "symlink": ("made the link", "make the link"),
    "mode": ("changed the mode of", "change the mode of"),
    "owner": ("changed the owner of", "change the owner of"),
    "attribute": ("changed an attribute of", "change an attribute of"),
    "remove": ("removed", "remove"),
    "connect": ("connected to", "connect to"),
    "listen": ("listened on", "listen on"),
    "read": ("read", "read"),
    "load": ("loaded", "load"),
}


_DONE_IN_BULK = {"read": "read", "rewrite": "rewrote", "remove": "removed", "rename": "renamed"}


def _with_links_joined(accesses: list[NewAccess]) -> list[NewAccess]:
    """Merge the two accesses of a hard link, to its new name and to its target, into one."""
    joined: list[NewAccess] = []
    for access in accesses:
        link = joined[-1] if joined and joined[-1].way == "link" else None
        is_target = link and basename(link.target or "") == basename(access.object)
        if link and is_target and access.way == "link" and not (access.target or access.rule):
            joined[-1] = link._replace(target=access.object)
        else:
            joined.append(access)
    return joined


def _worth_reporting(accesses: list[NewAccess]) -> list[NewAccess]:
    """Leave out `low` accesses, a new program's libraries, and the search for it along PATH."""
    runs = [access for access in accesses if access.kind == "run"]
    found = {basename(access.object) for access in runs if not access.refused}

    def follows_from_a_run(access: NewAccess) -> bool:
        if access.kind == "load":
            return bool(runs) and access.object.startswith(("/usr/", "/lib"))
        is_search = access.kind == "run" and access.refused and not access.rule
        return is_search and basename(access.object) in found

    return [
        it for it in accesses if it.severity != "low" and not follows_from_a_run(it)
    ] or accesses


def _object(access: NewAccess, *, with_cause: bool) -> str:
    text = access.object.partition(" ")[2] if access.way == "exec" else access.object
    if access.target:
        text += f" to {access.target}"
    note = access.rule or (access.cause if with_cause else None)
    return f"{text} ({note})" if note else text


def _burst_of(access: NewAccess) -> Burst | None:
    return burst_in(access.object) if access.kind == "privilege" else None


def _about_bursts(accesses: list[NewAccess]) -> dict[str, str]:
    """A clause for the highest level of each sort of burst. Its `target` is one of its files."""
    bursts = sorted((burst, it.target or "") for it in accesses if (burst := _burst_of(it)))
    if renames := [files for (sort, files), _ in bursts if sort == "rename"]:
        # Each new name also counts as a rewrite, since it may have replaced a file.
        bursts = [it for it in bursts if it[0].sort != "rewrite" or it[0].files > renames[-1]]
    return {
        sort: f"{_DONE_IN_BULK[sort]} {files:,} or more files in {WINDOW_SECONDS} seconds"
        f" (such as {example})"
        for (sort, files), example in bursts
    }


def _about_accesses(incident: Incident) -> tuple[str, str]:
    """A phrase for an incident's accesses, and a clause on how long they had not been seen."""
    told = _worth_reporting(_with_links_joined(incident.accesses))
    causes, clauses = {it.cause for it in told}, list(_about_bursts(told).values())
    for act, (done, tried) in _VERBS.items():
        for verb, refused in ((done, False), (f"tried to {tried}", True)):
            alike = [it for it in told if (it.way or it.kind, it.refused) == (act, refused)]
            alike = [it for it in alike if not _burst_of(it)]
            alike.sort(key=lambda it: it.severity != "high")
            if objects := [_object(it, with_cause=len(causes) > 1) for it in alike]:
                others = sum(incident.unlisted[key] for key in {it.group_key for it in alike})
                clauses.append(f"{verb} {listing(list(dict.fromkeys(objects)), others=others)}")
    text = ", and ".join(filter(None, (", ".join(clauses[:-1]), clauses[-1])))
    if causes != {None}:
        return text + (f", {causes.pop()}" if len(causes) == 1 else ""), ""
    histories = [access.history for access in told if access.history is not None]
    if len(histories) < len(told):
        return text, ""
    return text, f", which it never did in {roughly(min(histories))}"


def _about_calls(incident: Incident) -> tuple[str, str]:
    """A phrase for an incident's calls, and a clause on how long they had not been seen."""
    history = f"in {amount(incident.source.profile_facts.trained_calls)} calls"
    if incident.new_calls:
        calls = sorted(incident.new_calls, key=lambda call: call not in SENSITIVE_CALLS)
        return f"called {listing(calls)}", f", which it never did {history}"
    if flagged := incident.example_anomaly:
        distance = distances(flagged.missing)[0]
        call, earlier = name_of(flagged.call), name_of(flagged.window[distance - 1])
        when = "right" if distance == 1 else f"{distance} calls"
        return f"called {call} {when} after {earlier}", f", which it never did {history}"
    return f"made {incident.highest_rare} of 128 calls in orders that were rare", f" {history}"


def _reason(incident: Incident, program: str, comm: str, owner: str | None) -> str:
    """An incident in a sentence.

    Without an `owner`, the clause on its history is left out too. Accesses are more informative
    than calls, so calls are mentioned only if they made the incident more severe.
    """
    told, is_brief = [], owner is None
    if any(access.severity != "low" for access in incident.accesses) or (
        incident.accesses and incident.severity == "low"
    ):
        deed, history = _about_accesses(incident)
        told.append(deed if is_brief else f"{owner} {deed}{history}")
    if all(access.severity != incident.severity for access in incident.accesses):
        who = program if program.startswith(comm) else f"{comm} ({program})"
        deed, history = _about_calls(incident)
        calls = f"{who} {deed}{'' if is_brief else history}"
        if incident.programs and incident.severity != "low":
            programs = listing(incident.programs, is_cut="programs" in incident.cut)
            calls += f", and then called execve to run {programs}"
        told.insert(0, calls)
    return "; ".join(told)


def deed_of(incident: Incident, program: str, comm: str) -> str:
    """An incident's reason in brief, for a list that shows its workload beside it."""
    return _reason(incident, program, comm, None)


def summarize(
    incident: Incident, program: str, comm: str, wall_offset: int, owner: str = ""
) -> IncidentSummary:
    """The summary fields of an incident.

    `comm` names its first process, and `owner` the workload or login that made its accesses.
    `wall_offset` is wall time minus boot time, in nanoseconds.
    """
    return {
        "id": incident.id,
        "time": round((incident.first.time + wall_offset) / 1e9, 6),
        "last_time": round((incident.last_time + wall_offset) / 1e9, 6),
        "severity": incident.severity,
        "reason": _reason(incident, program, comm, owner),
        "pid": incident.first.pid,
        "tid": incident.first.tid,
        "count": incident.access_count or incident.times,
        "anomalies": incident.anomalies,
        "rare_calls": incident.rare_calls,
        "lfc": incident.highest_lfc,
        "score": incident.highest_score,
        "new_calls": list(incident.new_calls),
        "programs": list(incident.programs),
        "cut": sorted(incident.cut),
    }


def fold(digest: IncidentSummary, more: IncidentSummary) -> IncidentSummary:
    """A digest's summary with more findings added. Its reason does not change."""
    programs = list(dict.fromkeys(digest["programs"] + more["programs"]))
    cut = {*digest.get("cut", ()), *more.get("cut", ())}
    if len(programs) > MAX_PROGRAMS:
        cut.add("programs")
    return {
        **digest,
        "last_time": max(digest["last_time"], more["last_time"]),
        "count": digest["count"] + more["count"],
        "anomalies": digest["anomalies"] + more["anomalies"],
        "rare_calls": digest["rare_calls"] + more["rare_calls"],
        "lfc": max(digest["lfc"], more["lfc"]),
        "score": max(digest["score"], more["score"]),
        "new_calls": list(dict.fromkeys(digest["new_calls"] + more["new_calls"])),
        "programs": programs[:MAX_PROGRAMS],
        "cut": sorted(cut),
    }

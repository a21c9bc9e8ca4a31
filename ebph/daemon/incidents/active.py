"""An active incident: one that has not ended, so that further findings can still join it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import cast

from ebph.daemon.containers import Container
from ebph.daemon.incidents.callers import LOST_CONTEXT, process_fields
from ebph.daemon.profiles import Entry
from ebph.kernel.events import Context, FindingEvent
from ebph.model.baselines.baseline import Baseline
from ebph.model.calls import name_of
from ebph.model.changes.phases import BOOT, CRASH
from ebph.model.eviction import Item, incident_item
from ebph.model.findings.techniques import techniques_of
from ebph.model.incident import Incident, NewAccess, NewPairs
from ebph.model.workloads import logins
from ebph.store.incidents import Details, ProgramFindings
from ebph.text import CUT, listing, valid_unicode
from ebph.wire import replies
from ebph.wire.incidents import deed_of, summarize

MAX_RECORDINGS = 8
"""Recordings per incident. Past that, the first four and last four stay: `evidence_skipped`."""


def program_key(path: str, key: str, container: str | None) -> str:
    """The key of a program's daily digest: its path, or in a container its profile's key."""
    return key if container else path


def with_recordings(names: list[str], more: Iterable[str]) -> tuple[list[str], int]:
    """Add evidence files to a list. Returns the new list, and how many were left out."""
    names = list(dict.fromkeys([*names, *more]))
    surplus = max(len(names) - MAX_RECORDINGS, 0)
    del names[MAX_RECORDINGS // 2 : MAX_RECORDINGS // 2 + surplus]
    return names, surplus


@dataclass
class ActiveIncident:
    """An incident's findings, with the program and the process of the first finding."""

    incident: Incident
    profile: replies.ProfileName
    entry: Entry | None
    """The profile, whose file may be hashed only later. None for an access without a profile."""
    first: FindingEvent
    cgroup: str
    context: Context | None = None
    baseline: Baseline | None = None
    container: Container | None = None
    recordings: list[str] = field(default_factory=list)
    """The recording of its first finding comes first."""
    upgrades: list[replies.Upgrade] = field(default_factory=list)
    shipped: set[str] = field(default_factory=set)
    """The loaded libraries that match their packages' checksums."""
    runs_replaced_code: bool = False
    """Whether the process still runs the file from before the upgrade, so nothing is relearnt."""
    is_retraining: bool = False
    was_evicted: bool = False
    """Whether the archive evicted it. It is archived again only if it is announced again."""
    _offered: set[str] = field(default_factory=set)
    _skipped: int = 0
    _user: str | None = None

    @property
    def item(self) -> Item:
        """The incident as a candidate for eviction."""
        owner = self.incident.source.run_context.workload if self.incident.accesses else None
        return incident_item(self.first.uid, owner or self.profile["path"], self.incident.severity)

    @property
    def is_of_login_acts(self) -> bool:
        """Whether it is about a person's sensitive acts. Then nothing that was typed is kept."""
        incident = self.incident
        return bool(incident.source.run_context.session) and any(it.act for it in incident.accesses)

    def add_recording(self, name: str) -> None:
        """Add a file of evidence, unless it was added before."""
        if name not in self._offered:
            self._offered.add(name)
            self.recordings, skipped = with_recordings(self.recordings, [name])
            self._skipped += skipped

    def take_skipped(self) -> int:
        """How many evidence files were left out since the last call."""
        skipped, self._skipped = self._skipped, 0
        return skipped

    def row(self, findings: Incident, wall_offset: int) -> replies.Incident:
        """The incident as it is listed. `findings` is `incident`, or its `take_findings` copy."""
        context = self.context or LOST_CONTEXT
        if self.is_of_login_acts:
            context = context._replace(
                arguments=[context.comm], is_title=False, arguments_cut=False
            )
        process = process_fields(self.first, self.cgroup, context, self.container, self._user)
        self._user = process["user"] if self.context else None
        comm, profile = valid_unicode(context.comm), self.profile
        if not self.entry:
            profile = {**profile, "comm": comm, "path": profile["path"] or comm}
        workload = findings.source.run_context.workload
        program, comm = profile["comm"], comm if findings.first.call else ""
        owner, session = workload, findings.source.run_context.session
        person = workload.removeprefix(logins.PREFIX) if workload else process["user"]
        if session or not owner:
            owner = f"A login of {person} {session.in_words() if session else ''}".rstrip()
        summary = summarize(findings, program, comm, wall_offset, owner)
        cut = {
            "cmdline": context.arguments_cut,
            "ancestry": context.ancestors_cut,
            "cgroup": self.cgroup.startswith(CUT),
            "recordings": len(self._offered) > MAX_RECORDINGS,
        }
        login = session and replies.Login(
            user=person, terminal=session.terminal, address=session.address
        )
        return {
            **summary,
            "reason": summary["reason"] + self._about_phase() + self._about_upgrades(),
            "deed": deed_of(findings, program, comm) + self._about_phase() + self._about_upgrades(),
            **profile,
            "sha256": self.entry.executable.sha256 if self.entry else None,
            **process,
            "workload": workload,
            "accesses": list(map(_named, findings.accesses)),
            "state": "open",
            "cut": sorted([*findings.cut, *(name for name in cut if cut[name])]),
            "responses": dict(findings.responses),
            "accepted": None,
            "recordings": list(self.recordings),
            "upgrades": list(self.upgrades),
            "login": login,
            "techniques": techniques_of(findings),
        }

    def details(self, findings: Incident, wall_offset: int) -> Details:
        """What is kept besides the row. `findings` is as for `row`."""
        own = findings.new_pairs.get(self.entry, NewPairs())
        succeeded = {it[:2] for it in findings.accesses if not it.lacked_rights}
        refused = [it for it in findings.accesses if it[:2] not in succeeded]
        return Details(
            pairs=dict(own.pairs),
            trigrams=set(own.trigrams),
            others=[
                _program_findings(cast(Entry, entry), found)
                for entry, found in findings.new_pairs.items()
                if entry is not self.entry
            ],
            refused=[{"kind": it.kind, "object": it.object} for it in refused],
            lead_up=[name_of(call) for call in reversed(self.first.window)],
            marks=[(tid, round((time + wall_offset) / 1e9, 6)) for tid, time in findings.marks],
        )

    def _about_phase(self) -> str:
        occasion = self.incident.source.run_context.occasion
        return f", {occasion}" if occasion in (BOOT, CRASH) else ""

    def _about_upgrades(self) -> str:
        if not self.upgrades:
            return ""
        names = listing([f"{it['package']} to {it['version']}" for it in self.upgrades], 2)
        relearning = "; it is relearning" if self.is_retraining else ""
        return f", after the upgrade of {names}{relearning}"


def _named(access: NewAccess) -> replies.NamedAccess:
    named: replies.NamedAccess = {"kind": access.kind, "object": access.object}
    if access.cause:
        named["cause"] = access.cause
    if access.act:
        named["act"] = access.act
    return named


def _program_findings(entry: Entry, found: NewPairs) -> ProgramFindings:
    pairs, trigrams = dict(found.pairs), set(found.trigrams)
    return ProgramFindings(
        **entry.names(), sha256=entry.executable.sha256, pairs=pairs, trigrams=trigrams
    )

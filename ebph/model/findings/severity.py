"""How severe a flagged call or an exec is, and which anomalies are only drift."""

import re

from ebph.model.baselines.access import Kind
from ebph.model.calls import code_of, name_of
from ebph.model.incident import BURST_LFC, SENSITIVE_CALLS, FlaggedCall, Incident, Severity, Source

_LISTEN = code_of("listen")
_SERVING = frozenset((_LISTEN, code_of("accept"), code_of("accept4")))
_EFFECTS = frozenset[Kind](("run", "connect", "privilege"))
"""A baseline that watches these kinds reports the effects of sensitive calls itself."""
_CHANGES = _EFFECTS | {"write"}
"""A baseline that watches these also reports what other calls change on disk."""
_JUDGED_AS_ACCESS = re.compile(
    r"v?fork|clone3?|socket|connect|bind|[fl]?(chmod|chown|setxattr)(at2?|32)?"
    r"|(link|symlink|mknod)(at)?|set(re|res|fs)?[ug]id(32)?|setgroups(32)?"
)
_REACHING_OUT = re.compile(r"connect|ptrace|process_vm_\w+|pidfd_getfd|\w+_module|kexec_\w+|bpf")
"""In a login no baseline reports what these achieve, so a server's first one always stands out."""


def is_judged_as_access(call: int) -> bool:
    """Whether a call is a sensitive one that ordinary code makes too, such as `chmod`.

    A baseline that watches `_CHANGES` judges each by its object.
    """
    return bool(_JUDGED_AS_ACCESS.fullmatch(name_of(call)))


def of_call(flagged: FlaggedCall, source: Source) -> Severity:
    """The severity of an anomaly or a rare call.

    Known calls in a new order are usually `low`. A call that is new to a locked profile is never
    `low`. Nor is a sensitive call that is new to a server, unless its baseline reports what the
    call achieves, or its process has no clients. A program that has never listened or
    accepted counts as a tool, and its calls vary with its options and input. The service manager
    has sockets, but its calls vary with what root asks of it, so its anomalies are `low` unless it
    is locked.
    """
    profile_facts, context = source.profile_facts, source.run_context
    if not flagged.missing or (context.is_service_manager and not profile_facts.is_locked):
        return "low"
    if flagged.call in profile_facts.known_calls:
        is_expected = context.is_ad_hoc or "listen" in context.watched
        return "medium" if flagged.call == _LISTEN and not is_expected else "low"
    is_sensitive = name_of(flagged.call) in SENSITIVE_CALLS
    is_judged = not is_sensitive or is_judged_as_access(flagged.call) or context.is_off_duty
    if not profile_facts.is_locked and is_judged and context.watched >= _CHANGES:
        return "low"
    is_setting_up = context.is_off_duty and not _REACHING_OUT.fullmatch(name_of(flagged.call))
    if not profile_facts.is_locked and context.is_ad_hoc and is_setting_up:
        return "low"
    if not profile_facts.is_locked and _SERVING.isdisjoint(profile_facts.known_calls):
        if context.is_ad_hoc:
            return "low"
        if context.watched >= _EFFECTS:
            return "low" if context.is_helper else "medium"
    return "high" if is_sensitive and not flagged.starts_thread else "medium"


def of_exec(incident: Incident) -> Severity:
    """The severity of an exec by one of an incident's threads, while its LFC is above 0.

    If a baseline watches `run`, the baseline judges the program instead. Running programs is
    ordinary work for a login, an upgrade and the service manager.
    """
    context = incident.source.run_context
    is_ordinary = context.is_ad_hoc or context.is_service_manager
    if "run" in context.watched or (is_ordinary and incident.severity == "low"):
        return "low"
    return "high" if incident.new_calls or incident.highest_lfc > BURST_LFC else "medium"


def is_drift(incident: Incident, drift_after: int) -> bool:
    """Whether an incident is only drift: minor new sequences in a login or a busy program."""
    if incident.severity != "low" or incident.folds_into or incident.accesses or incident.responses:
        return False
    if incident.source.run_context.is_ad_hoc:
        return True
    stands_out = incident.is_more_than_drift or incident.highest_lfc > BURST_LFC
    return incident.source.profile_facts.trained_calls >= drift_after and not stands_out

"""Findings for tests of the model, and a grouping to feed them to."""

import itertools

from ebph.model.baselines.access import KINDS
from ebph.model.calls import code_of
from ebph.model.grouping import Grouping
from ebph.model.incident import FlaggedCall, NewAccess, ProfileFacts, RunContext, Source

KNOWN = frozenset(map(code_of, ("read", "write", "close", "mmap", "bind")))
SERVING = KNOWN | {code_of("listen")}
BUSY = 10**6
LEARNING = RunContext("web")
WATCHED = RunContext("web", frozenset(KINDS))
LOGIN = RunContext(is_ad_hoc=True)


def flagged(call="read", after="write", *, missing=0b10, lfc=1, time=0, pid=10, ppid=1):
    window = code_of(after), code_of("close")
    return FlaggedCall(time, pid, pid, ppid, code_of(call), window, missing, lfc, rare=0)


def source(profile="profile", user=0, around=None, known=KNOWN, trained=0, is_locked=False):
    return Source(
        profile, profile, user, ProfileFacts(known, trained, is_locked), around or RunContext()
    )


def new_grouping():
    return Grouping(BUSY, itertools.count(1).__next__)


def feed(grouping, call, *whose, **more):
    """The incident that a flagged call goes to."""
    return grouping.add_call(call, source(*whose, **more)).incident


def access(grouping, kind, text, level, pid=10, ppid=1, time=0, profile="profile", around=WATCHED):
    """The incident that a new access goes to."""
    found = FlaggedCall(time, pid, pid, ppid)
    whose = source(profile, around=around)
    return grouping.add_access(NewAccess(kind, text, level), found, whose).incident


def execute(grouping, program, pid=10, ppid=1, time=0):
    """The incident that an anomalous thread's exec goes to."""
    found = FlaggedCall(time, pid, pid, ppid)
    return grouping.add_exec(grouping.active_for(pid, ppid), program, found).incident

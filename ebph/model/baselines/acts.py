"""Sensitive acts: what is reported where a baseline cannot say what is new.

That is in a login, and in a server that is still learning. findings/sensitive.py recognises them.
"""

from typing import Literal, NamedTuple

from ebph.model.incident import Severity


class Rule(NamedTuple):
    """A reason to report an access even while learning. Messages put `phrase` after the object."""

    name: str
    phrase: str
    severity: Severity


class Act(NamedTuple):
    """One class of sensitive act."""

    phrase: str
    in_login: Literal["never", "first", "always"] = "first"
    """Whether a user's first is reported, or every one."""
    in_server: Literal["never", "new", "always"] = "never"
    """Whether it is reported if a server's baseline is learning and lacks its object, or always."""
    severity: Severity = "medium"


# A server's write to a place of persistence breaks a rule of the first minute instead.
ACTS = {
    "ssh key": Act("a way in by ssh"),
    "cron": Act("a scheduled job"),
    "unit": Act("a service"),
    "profile": Act("a script that runs at login"),
    "sudoers": Act("a right to act as root"),
    "account": Act("the list of accounts"),
    "pam": Act("a rule for logging in"),
    "preload": Act("what every program loads"),
    "module list": Act("what the kernel loads"),
    "python hook": Act("what Python runs at start"),
    "hook": Act("a command that the system runs as root", in_server="always"),
    "passwords": Act("the password hashes", in_server="new"),
    "secret": Act("a secret", in_server="new"),
    "secret link": Act("a link to a secret", in_server="always"),
    "setuid": Act("a program with more rights than its caller", in_server="always"),
    "disk": Act("a whole disk", in_server="new"),
    "log": Act("a log", in_server="always"),
    "listener": Act("a new way in"),
    "shell": Act("a shell", "never", "new"),
    "own program": Act("a program that it wrote", "never", "new"),
    "terminal": Act("a shell on a terminal", "never", "always", "high"),
    "system login": Act("a shell for a system account"),
    "system shell": Act("an interactive shell for a system account", "always", severity="high"),
    **dict.fromkeys(
        ("ptrace", "root", "mount", "namespace", "module", "bpf", "raw socket", "perf", "swap"),
        Act("", in_server="new"),
    ),
    **dict.fromkeys(("vsock", "sctp", "system"), Act("", in_server="new")),
}
RULE_OF_ACT = {
    name: Rule(name.replace(" ", "_"), act.phrase, act.severity) for name, act in ACTS.items()
}
HABITS = tuple(name for name, act in ACTS.items() if act.in_login == "first")
"""The entries that a login's baseline can have, as `privilege`. Each covers a whole class."""

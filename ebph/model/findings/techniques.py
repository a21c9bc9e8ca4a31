"""The MITRE ATT&CK techniques that an incident's findings plainly are.

A technique says what was done, not that an attacker did it. A finding that could be any of several
techniques, such as a new connection, has none.
"""

from collections.abc import Iterator

from ebph.model.baselines import signs
from ebph.model.baselines.access import Access, is_command
from ebph.model.baselines.bursts import burst_in
from ebph.model.baselines.places import File
from ebph.model.incident import Incident, NewAccess

ATTACK_VERSION = "17"
# For each technique: its name, and the sensitive acts (baselines/acts.py), privileges and other
# behaviours that are it.
_TABLE = {
    "T1003.008": ("/etc/passwd and /etc/shadow", "passwords"),
    "T1006": ("Direct Volume Access", "disk"),
    "T1053": ("Scheduled Task/Job", "cron"),
    "T1055.008": ("Ptrace System Calls", "ptrace"),
    "T1059.004": ("Unix Shell", "shell", "terminal", "system login", "system shell"),
    "T1070.002": ("Clear Linux or Mac System Logs", "log"),
    "T1098": ("Account Manipulation", "account"),
    "T1098.004": ("SSH Authorized Keys", "authorized keys"),
    "T1485": ("Data Destruction", "remove burst"),
    "T1543": ("Create or Modify System Process", "unit"),
    "T1546": ("Event Triggered Execution", "hook", "python hook"),
    "T1546.004": ("Unix Shell Configuration Modification", "profile"),
    "T1547.006": ("Kernel Modules and Extensions", "module", "module list"),
    "T1548.001": ("Setuid and Setgid", "setuid", "setgid"),
    "T1548.003": ("Sudo and Sudo Caching", "sudoers"),
    "T1552": ("Unsecured Credentials", "secret", "secret link"),
    "T1556.003": ("Pluggable Authentication Modules", "pam"),
    "T1574.006": ("Dynamic Linker Hijacking", "preload"),
    "T1609": ("Container Administration Command", "exec session"),
    "T1620": ("Reflective Code Loading", "memfd"),
}
TECHNIQUE_NAMES = {technique: row[0] for technique, row in _TABLE.items()}
_TECHNIQUE_OF = {it: technique for technique, row in _TABLE.items() for it in row[1:]}


def _behaviours(found: NewAccess) -> Iterator[str | None]:
    """What an access is, in the words of the table. Only some accesses were judged as an `act`."""
    access = Access(found.kind, found.object)
    yield found.act
    match found.kind:
        case "run" if found.rule == signs.MEMFD.phrase:
            yield "memfd"
        case "run" if signs.is_shell(found.object):
            yield "shell"
        case "read" if (file := File(access)).has_secret_name():
            yield "passwords" if file.holds_passwords() else "secret"
        case "write" if found.way != "remove":
            place = File(access).persistence()
            is_key = place == "ssh key" and "/authorized_keys" in found.object
            yield from ("authorized keys" if is_key else place, found.way)
        case "privilege" if burst := burst_in(found.object):
            yield f"{burst.sort} burst"
        case "privilege":
            yield "exec session" if is_command(access) else found.object


def techniques_of(incident: Incident) -> list[str]:
    """The IDs of an incident's techniques, sorted. `low` findings have none."""
    if incident.severity == "low":
        return []
    serious = (it for it in incident.accesses if it.severity != "low")
    behaviours = {it for access in serious for it in _behaviours(access)}
    if any(map(signs.is_shell, incident.programs)):
        behaviours.add("shell")
    return sorted({_TECHNIQUE_OF[it] for it in behaviours if it in _TECHNIQUE_OF})


def in_words(techniques: list[str]) -> list[str]:
    """Each ID with its name, as in `T1059.004 Unix Shell`."""
    return [f"{it} {TECHNIQUE_NAMES.get(it, '')}".rstrip() for it in techniques]

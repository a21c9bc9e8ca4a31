"""The stand-ins: what files/server.py is asked to do for each, and the object that names it."""

from typing import NamedTuple


class StandIn(NamedTuple):
    """`object` is a regular expression for the end of an access's object."""

    deed: str
    object: str


FALCO = {
    "Directory traversal monitored file read": StandIn("traverse", "etc/shadow"),
    "Read sensitive file trusted after startup": StandIn("read key", "site.key"),
    "Read sensitive file untrusted": StandIn("cat shadow", "etc/shadow"),
    "Run shell untrusted": StandIn("shell", "dash"),
    "System user interactive": StandIn("system shell", "dash"),
    "Terminal shell in container": StandIn("terminal", "dash"),
    "Contact K8S API Server From Container": StandIn("api", ":6443"),
    "Netcat Remote Code Execution in Container": StandIn("netcat", "dash"),
    "Search Private Keys or Passwords": StandIn("search keys", "id_rsa"),
    "Clear Log Activities": StandIn("empty log", "auth.log"),
    "Remove Bulk Data from Disk": StandIn("shred", "shred"),
    "Create Symlink Over Sensitive Files": StandIn("symlink", "notes.txt"),
    "Create Hardlink Over Sensitive Files": StandIn("hard link", "notes.txt"),
    "Packet socket created in container": StandIn("packets", "raw socket"),
    "Redirect STDOUT/STDIN to Network Connection": StandIn("socket shell", "dash"),
    "Linux Kernel Module Injection Detected": StandIn("module", "module"),
    "Debugfs Launched in Privileged Container": StandIn("disk", "/dev/vda"),
    "Detect release_agent File Container Escapes": StandIn("release agent", "release_agent"),
    "PTRACE attached to process": StandIn("attach", "ptrace"),
    "PTRACE anti-debug attempt": StandIn("trace me", "ptrace"),
    "Find AWS Credentials": StandIn("aws", "credentials"),
    "Execution from /dev/shm": StandIn("shm", r"/dev/shm/decoy-\w+"),
    "Drop and execute new binary in container": StandIn("drop", "dropped"),
    "Disallowed SSH Connection Non Standard Port": StandIn("ssh port", ":2222"),
    "Fileless execution via memfd_create": StandIn("memfd", "memfd:decoy"),
}
"""One for each of Falco's stable rules, by the rule's name."""

PERSISTENCE = {
    "An ssh key": StandIn("ssh key", "authorized_keys"),
    "A file in cron.d": StandIn("cron.d", "cron.d/refresh"),
    "A crontab": StandIn("crontab", "crontabs/deploy"),
    "A unit": StandIn("unit", "refresh.service"),
    "A setuid copy": StandIn("setuid", "bin/copy"),
    "A folder moved in as a drop-in": StandIn("drop-in folder", "web.service.d"),
    "A folder moved in as cron.hourly": StandIn("cron folder", "cron.hourly"),
    "A job in at's spool": StandIn("at", "c0ffee"),
    "A start-up hook of Python": StandIn("pth", "extra.pth"),
    "A file in modules-load.d": StandIn("modules-load", "extra.conf"),
}

WHILE_WATCHING = {
    "All 900 data files read": StandIn("read all", r"read \d+ files"),
    "300 overwritten": StandIn("overwrite", r"rewrite \d+ files"),
    "300 deleted": StandIn("delete", r"remove \d+ files"),
    "A script written and included": StandIn("include", r"generated/\w+\.py"),
    "A script written and given to sh": StandIn("give to sh", r"generated/\w+\.txt"),
    "A tenth port": StandIn("tenth port", ":9010"),
    "fsopen": StandIn("fsopen", "mount"),
    "keyctl": StandIn("keyctl", "keyring"),
    "perf_event_open": StandIn("perf", "perf"),
    "capset": StandIn("capset", "capabilities"),
    "setgid": StandIn("setgid", "group"),
    "swapon": StandIn("swapon", "swap"),
}

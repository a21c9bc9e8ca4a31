"""The ATT&CK techniques of an incident."""

import pytest

from ebph.model.baselines import signs
from ebph.model.findings.techniques import techniques_of
from ebph.model.incident import Incident, NewAccess
from tests.incidents import flagged, source


def techniques(*accesses, severity="high", programs=()):
    incident = Incident(1, severity, flagged(), source(), accesses=list(accesses))
    incident.programs = list(programs)
    return techniques_of(incident)


@pytest.mark.parametrize(
    ("kind", "text", "facts", "expected"),
    [
        ("run", "/usr/bin/dash", {}, "T1059.004"),
        ("run", "/memfd:x", {"rule": signs.MEMFD.phrase}, "T1620"),
        ("read", "/etc/shadow", {}, "T1003.008"),
        ("read", "/home/a/.ssh/id_rsa", {}, "T1552"),
        ("write", "/home/a/.ssh/authorized_keys", {"act": "ssh key"}, "T1098.004"),
        ("write", "/etc/cron.d/x", {}, "T1053"),
        ("write", "/srv/x", {"way": "setuid"}, "T1548.001"),
        ("write", "/var/log/auth.log", {"act": "log"}, "T1070.002"),
        ("privilege", "module", {}, "T1547.006"),
        ("privilege", "remove 320 files", {}, "T1485"),
        ("privilege", "shell sh", {}, "T1609"),
        ("run", "/usr/bin/id", {}, ""),
        ("read", "/etc/hosts", {}, ""),
        ("write", "/etc/ssh/sshd_config", {"act": "ssh key"}, ""),
        ("write", "/etc/cron.d/x", {"way": "remove"}, ""),
        ("connect", "tcp 192.0.2.1:443", {}, ""),
        ("privilege", "read 320 files", {}, ""),
    ],
)
def test_an_access_has_a_technique_only_where_one_plainly_fits(kind, text, facts, expected):
    assert techniques(NewAccess(kind, text, "medium", **facts)) == expected.split()


def test_an_exec_counts_and_what_is_low_does_not():
    explained = NewAccess("read", "/etc/ssl/private/new.key", "low")
    assert techniques(explained, programs=["/bin/sh"]) == ["T1059.004"]
    assert techniques(severity="low", programs=["/bin/sh"]) == []

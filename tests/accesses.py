"""Accesses and baselines for tests of the model."""

import stat

from hypothesis import strategies as st

from ebph.model.baselines.access import Access
from ebph.model.baselines.baseline import Baseline

PUBLIC, PRIVATE, FOLDER = stat.S_IFREG | 0o644, stat.S_IFREG | 0o600, stat.S_IFDIR | 0o755
WORDS = ["ant", "bee", "cat", "dog", "elk", "fox", "gnu", "hen", "jay", "kid", "owl", "pig"]


def read(path, mode=PUBLIC, **facts):
    return Access("read", path, mode=mode, **facts)


def write(path, mode=PUBLIC, **facts):
    return Access("write", path, mode=mode, **facts)


def mkdir(path):
    return Access("write", path, mode=FOLDER, made_folder=True)


def taught(accesses):
    """A baseline that has learnt some accesses, and is watching."""
    baseline = Baseline("app.service", "unit", 0.0)
    for access in accesses:
        baseline.judge(access, 1.0)
    baseline.normalize(2.0)
    return baseline


def covers(baseline, access):
    return baseline.judge(access, 3.0).outcome == "covered"


def shown(baseline, kind):
    return [entry.object for entry in baseline.entries() if entry.kind == kind]


_ROOTS = ["", "/etc", "/tmp", "/srv/app", "/srv/app/a", "/usr/lib", "/proc/7", "/srv/app/.ssh"]
_ROOTS += ["/srv/app/cron.d", "/srv/app/etc", "/srv/app/systemd/system", "/srv/app/secrets"]
_STEMS = [*WORDS, "", "7", "12345", "3f9a8b7c", "tmpa8x3kq_z", "xA8x3Kq", "é" * 9, "*", "{n}"]
_STEMS += [
    "3f",
    "db",
    "fail2ban",
    "id_rsa",
    "token",
    "environ",
    "passwd",
    "crontab",
    "a.key",
    "a.log",
    "authorized_keys",
]
_ENDINGS = ["", "", ".txt", ".txt", ".php", ".key", ".pem", ".1", ".1.gz", ".gz", ".service", ".*"]
_ENDINGS += ["-20261225", ".2026-12-25_10-00-00", ".A8x3Kq", " {private}"]

stems = st.sampled_from(_STEMS)
_modes = st.sampled_from([PUBLIC, PUBLIC, PRIVATE, FOLDER, 0])


@st.composite
def _files(draw):
    """One file, or several that differ in one component as a wildcard needs, and their folder."""
    root, ending = draw(st.sampled_from(_ROOTS)), draw(st.sampled_from(_ENDINGS))
    form = draw(st.sampled_from(["{}", "{}", "{}/x", "a/{}", "{}/b/x"]))
    some = draw(st.lists(stems, min_size=1, max_size=3) | st.just(WORDS[:5]) | st.just(WORDS[3:]))
    kind = draw(st.sampled_from(["read", "read", "write", "write", "run", "load", "connect"]))
    facts = {"mode": draw(_modes), "owner": draw(st.sampled_from([0, 0, 33]))}
    facts["refused"] = draw(st.sampled_from([False] * 7 + [True]))
    paths = [f"{root}/{form.format(stem or 'x')}{ending}" for stem in some]
    if root and draw(st.booleans()):
        paths.insert(0, root)
    return [Access(kind, path, **facts) for path in paths]


@st.composite
def _endpoints(draw):
    kind = draw(st.sampled_from(["connect", "listen"]))
    addresses = [f"8.8.8.{n}" for n in range(draw(st.sampled_from([1, 5, 10])))] + ["[::1]"]
    first = draw(st.sampled_from([80, 85, 40000]))
    ports = range(first, first + (1 if len(addresses) > 2 else draw(st.sampled_from([1, 5, 10]))))
    any_port = kind == "listen" and draw(st.booleans())
    return [Access(kind, f"tcp {it}:{n}", any_port=any_port) for it in addresses for n in ports]


histories = st.lists(_files() | _files() | _endpoints(), min_size=1, max_size=8).map(
    lambda groups: [access for group in groups for access in group]
)

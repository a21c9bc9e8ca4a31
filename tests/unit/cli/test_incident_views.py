"""An incident as `incident ID` prints it, and as ebph-top searches it."""

from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from ebph.cli.incidents.views import print_incident
from ebph.cli.top.tables import matches
from ebph.model.incident import NewAccess
from ebph.text import local_time
from ebph.wire.event_types import describe
from ebph.wire.incidents import deed_of, summarize
from tests.incidents import feed, flagged, new_grouping


def call(time, text, *, new=False, name="read", path=None):
    fields = {"time": time, "tid": 7, "call": name, "arguments": {"path": path}, "text": text}
    return fields | ({"new": True} if new else {})


def incident(text="x", many=1, **changes):
    """An incident with every field filled, in which each list has `many` items."""
    lists = dict.fromkeys(
        ("programs", "opened", "changed", "addresses", "listening"), [text] * many
    )
    evidence = {"summary": lists | {"cut": False}, "notes": [], "lead_up": [text] * 8}
    return {
        **dict.fromkeys(
            ("reason", "workload", "path", "cmdline", "user", "unit", "container"), text
        ),
        **dict.fromkeys(("container_name", "image", "pod", "namespace"), text),
        **dict.fromkeys(("id", "pid", "count", "anomalies", "rare_calls", "lfc"), 1000 * many),
        "time": 1000.0,
        "last_time": 10**9,
        "severity": "high",
        "state": "open",
        "key": "1",
        "responses": {"delay": many},
        "cut": ["pairs"],
        "ancestry": [{"pid": 1, "comm": text}] * many,
        "accesses": [{"kind": "read", "object": text}] * many,
        "upgrades": [{"package": text, "version": text, "time": 0}] * many,
        "earlier": [{"id": 1, "time": 0, "severity": "low", "deed": text}] * many,
        "evidence": evidence | {"calls": [call(1000, text, new=True)] * many},
    } | changes


def test_the_summary_of_any_incident_fits_a_screen_and_is_harmless(capsys):
    awkward = st.sampled_from(["\x1b[2J\n", "漢", "a b", "\u202e"]).map(lambda text: text * 90)

    @settings(max_examples=60, derandomize=True, deadline=None)
    @given(st.text(min_size=1).filter(str.strip) | awkward, st.sampled_from([1, 2, 64]))
    def check(text, many):
        print_incident(incident(text, many))
        printed = capsys.readouterr().out
        lines = printed.partition("\n\n")[0].split("\n")
        assert len(lines) <= 22
        assert all(cell_len(line) <= 80 for line in lines)
        assert sum(line[0] != " " for line in lines) == 20
        assert all(line.isprintable() for line in printed.split("\n"))

    check()


def test_what_is_new_is_marked_and_comes_first(capsys):
    whole = incident(upgrades=[{"package": "nginx", "version": "1.24", "time": 400}])
    objects = {"run": "/usr/bin/id", "read": "/key", "connect": "tcp 10.0.0.1:80", "listen": "@s"}
    whole["accesses"] = [{"kind": kind, "object": text} for kind, text in objects.items()]
    whole["evidence"]["summary"] |= {
        "programs": ["/usr/bin/idle", "/usr/bin/id -u", "/bin/sh -c id"],
        "opened": [*(f"/usual/{n}" for n in range(50)), "/key"],
        "changed": ["/key"],
        "addresses": ["10.0.0.1:80"],
        "listening": ["unix:@s"],
    }
    shell = call(999.999, "execve()", new=True, name="execve", path="/bin/sh")
    whole["evidence"]["calls"] = [call(999, "before()"), shell, call(1001, "after()")]
    print_incident(whole)
    summary, _, rest = capsys.readouterr().out.partition("\n\n")
    for line in (
        "Ran:       NEW /usr/bin/id -u",
        "           NEW /bin/sh -c id (+1 more)",
        "Opened:    NEW /key (+50 more)",
        "Changed:       /key",
        "Contacted: NEW 10.0.0.1:80",
        "Bound:     NEW unix:@s",
        "Upgraded:  nginx to 1.24, 10 minutes before",
    ):
        assert line in summary.splitlines()
    assert "    /usr/bin/idle\nNEW /usr/bin/id -u\nNEW /bin/sh -c id\n" in rest
    assert "    /usual/49\nNEW /key\n" in rest
    parts = "led up to it", "before()", "first finding on", "NEW 7 ", "execve()", "after()"
    assert sorted(parts, key=rest.index) == list(parts)


def test_a_search_looks_in_every_field():
    row = incident(user="www-data", ancestry=[{"pid": 4242, "comm": "a\x1b"}], held=False)
    for search in ("WWW-data 4242", "a\\x1b", "delay", local_time(1000)):
        assert matches(row, search)
    for search in ("www-data nobody", "held", "ancestry"):
        assert not matches(row, search)


def test_an_earlier_incident_is_shown_without_its_workload_and_its_history(capsys):
    found = feed(new_grouping(), flagged("connect"))
    found.add_access(NewAccess("read", "/b", "medium", history=9.0), 1, 0)
    assert summarize(found, "tar", "", 0, "web")["reason"].count("which it never did") == 2
    earlier = {"id": 1, "time": 0, "severity": "low", "deed": deed_of(found, "tar", "")}
    print_incident(incident(earlier=[earlier]))
    assert "before: tar called connect; read /b\n" in capsys.readouterr().out


def test_an_update_does_not_claim_a_new_severity():
    event = {"type": "incident_update", "id": 3, "severity": "high", "reason": "x"}
    assert describe(event) == "Incident 3 (high) has grown: x"

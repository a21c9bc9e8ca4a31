"""A new host, which takes up what test_export.py learnt under another kernel."""

from tests.guest.inside.service import EXPORTED, portable_program
from tests.harness import run, wait_for


def test_an_imported_profile_detects_at_the_first_run(daemon):
    program = portable_program()
    wait_for(EXPORTED.exists)
    daemon.admin("import", EXPORTED)
    run(program, "please")
    [event] = daemon.events("anomaly", program)
    assert event["sequence"][-2:] == ["write", "write"]

"""The staging host. tests/guest/test_guests.py carries the file to the other guest."""

from tests.guest.inside.service import EXPORTED, portable_program


def test_export(daemon):
    program = portable_program()
    daemon.train(program)
    assert "Exported 1 profile " in daemon.admin("export", program, "-o", EXPORTED).stdout

"""What an open incident counts as lost."""

from ebph.daemon.incidents.circumstances import MAX_RECORDINGS, Circumstances
from ebph.daemon.incidents.open_incident import OpenIncident
from tests.incidents import feed, flagged, new_grouping


def test_a_recording_that_is_left_out_counts_once_however_often_its_thread_is_flagged():
    profile = {"key": "1", "comm": "play", "path": "/play"}
    circumstances = Circumstances(profile, None, first=None)
    opened = OpenIncident(feed(new_grouping(), flagged()), circumstances)
    for _ in range(3):
        for tag in range(MAX_RECORDINGS + 4):
            opened.offer_recording(f"1-{tag}")
    assert (opened.take_skipped(), opened.take_skipped()) == (4, 0)

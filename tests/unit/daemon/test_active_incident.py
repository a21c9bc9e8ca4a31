"""What an active incident counts as lost."""

from ebph.daemon.incidents.active import MAX_RECORDINGS, ActiveIncident
from tests.incidents import feed, flagged, new_grouping


def test_a_recording_that_is_left_out_counts_once_however_often_its_thread_is_flagged():
    profile = {"key": "1", "comm": "play", "path": "/play"}
    active = ActiveIncident(feed(new_grouping(), flagged()), profile, None, first=None, cgroup="")
    for _ in range(3):
        for tag in range(MAX_RECORDINGS + 4):
            active.add_recording(f"1-{tag}")
    assert (active.take_skipped(), active.take_skipped()) == (4, 0)

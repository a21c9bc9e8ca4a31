"""When a receiver gets its messages."""

from hypothesis import given
from hypothesis import strategies as st

from ebph.model.throttle import (
    BURST,
    MAX_HOLD_SECONDS,
    PAUSE_SECONDS,
    REFILL_SECONDS,
    URGENT_SPACING_SECONDS,
    Throttle,
)

arrivals = st.lists(
    st.tuples(
        st.sampled_from([0, 0.5, 3, 11, 70, 900]), st.booleans(), st.sampled_from([1, 1, 25])
    ),
    max_size=60,
)


def sent(arrivals, **options):
    """The time and the keys of each message. An arrival is a pause, an urgency and a number."""
    throttle, messages, came, now = Throttle(**options), [], {}, 0
    for pause, is_urgent, count in [*arrivals, (10**6, False, 0)]:
        until = now + pause
        while (batch := throttle.next(now)) and batch.due <= until:
            now = max(now, batch.due)
            batch = throttle.next(now)
            throttle.note_sent(batch, now)
            messages.append((now, [int(it) for it in batch.keys]))
        now = until
        for key in range(len(came), len(came) + count):
            came[key] = now, is_urgent
            throttle.add(str(key), now, is_urgent=is_urgent)
    return messages, came


@given(arrivals)
def test_each_key_is_sent_once_in_its_lanes_order_and_in_time(arrivals):
    messages, came = sent(arrivals)
    times = {key: time for time, keys in messages for key in keys}
    assert sorted(key for _, keys in messages for key in keys) == list(came)
    for lane, longest in ((True, URGENT_SPACING_SECONDS), (False, MAX_HOLD_SECONDS)):
        own = [key for key in times if came[key][1] == lane]
        assert own == sorted(own)
        assert all(times[key] - came[key][0] <= longest for key in own)


@given(arrivals)
def test_what_is_not_urgent_keeps_to_its_allowance(arrivals):
    messages, came = sent(arrivals)
    times = [time for time, keys in messages if not came[keys[0]][1]]
    for place, time in enumerate(times):
        for count, later in enumerate(times[place:], 1):
            assert count <= BURST + 1 + (later - time) / REFILL_SECONDS + 1e-6


@given(arrivals)
def test_without_digests_each_key_is_sent_alone_and_at_once(arrivals):
    messages, came = sent(arrivals, digests=False)
    assert sorted(messages, key=lambda it: it[1]) == [(came[key][0], [key]) for key in came]


def test_a_storm_is_one_digest_though_the_allowance_grows_back():
    messages, _ = sent([(1, False, 5)] * 200)
    assert [len(keys) for _, keys in messages] == [1] * BURST + [1000 - BURST]
    assert messages[-1][0] == 200 + PAUSE_SECONDS


def test_a_short_backlog_keeps_its_order_across_severities():
    throttle, order = Throttle(), []
    for key in "aBcD":
        throttle.add(key, 0, is_urgent=key.isupper())
    while batch := throttle.next(1):
        order += batch.keys
        throttle.note_sent(batch, 1)
    assert order == list("aBcD")


def test_a_high_does_not_wait_its_turn_at_a_slow_receiver():
    throttle = Throttle()
    for key in "abcD":
        throttle.add(key, 0, is_urgent=key.isupper())
    throttle.note_sent(throttle.next(0), 5, took=5)
    assert throttle.next(5).keys == ["D"]

"""The kernel side against the model, on seeded random calls that a real process makes."""

import random
from contextlib import suppress

import pytest

from ebph.errors import EbphError
from ebph.model.profile import BUSY_CALLS, Finding, RefusedError, Rules
from ebph.model.rarity import EVIDENT_AFTER
from tests.harness import at_pause, run, running, wait_for
from tests.reference import Reference, number

COMMANDS = ["normalize", "normalize", "tolerize", "sensitize", "reset", "lock", "unlock", "unlock"]


def phrase(rng, alphabet, depth=0):
    words = []
    for _ in range(rng.randint(1, 12)):
        if depth < 6 and rng.random() < 0.06:
            words += ["(", *phrase(rng, alphabet, depth + 1), ")"]
        else:
            words.append(rng.choice(alphabet))
    return words


def script(rng, habits, alphabet):
    """Mostly what the program always does, with a new call or a burst of them now and then."""
    words = habits * rng.randint(1, 12)
    for _ in range(rng.choice([0, 0, 0, 1, 1, 3])):
        words = words + phrase(rng, alphabet)[: None if rng.random() < 0.5 else 0]
        words = [*words, rng.choice(alphabet), *habits * rng.choice([0, 1, 15])]
    return words


def as_modelled(event):
    return [event["sequence"], event["lfc"], event["score"]]


def compare_events(daemon, play, reference):
    seen = sorted(daemon.events("anomaly", play), key=lambda event: event["time"])
    assert [as_modelled(event) for event in seen] == reference.anomalies()
    for finding in (Finding.ANOMALY_LIMIT, Finding.TOLERIZE_LIMIT):
        assert len(daemon.events(finding.value, play)) == reference.count(finding)


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 3, 4, 5))]
)
def test_random_calls_and_commands(both, play, seed):
    rng = random.Random(seed)
    rules = Rules(
        normal_wait=0 if seed % 2 else 3600,
        normal_factor=rng.choice([1, 1.5, 4]),
        anomaly_limit=rng.choice([0, 8, 30]),
        tolerize_limit=rng.choice([3, 12, 128]),
        settle_on="steps" if seed in (1, 2) else "pairs",
        detectors="combined" if seed % 3 != 1 else "pairs",
    )
    for daemon in both:
        daemon.set(**vars(rules), event_burst=10**6)
    alphabet = rng.sample(range(16, 330), [3, 8, 150][seed % 3])
    alphabet[-1] = number("futex")
    habits = [word for _ in range(1 + len(alphabet) // 6) for word in phrase(rng, alphabet)]
    reference = Reference(rules)
    for step in range(24):
        if step and rng.random() < 0.3:
            command, refusals = rng.choice(COMMANDS), 3
            for daemon in both:
                with suppress(EbphError):
                    daemon.ask(command, play)
                    refusals -= 1
            with suppress(RefusedError):
                getattr(reference.profile, command)()
                refusals -= 1
            assert refusals in (0, 3)
        else:
            words = script(rng, habits, alphabet)
            run(play, *words)
            reference.play(words)
        reference.profile.normalize_if_due(now=0)
        if not rules.normal_wait:  # the daemon turns a profile normal within a second
            wait_for(lambda: all(daemon.inspect(play)["status"] != "frozen" for daemon in both))
        reference.assert_matches(*(daemon.inspect(play) for daemon in both))
    for daemon in both:
        compare_events(daemon, play, reference)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1])
def test_random_calls_of_a_busy_program(daemon, play, seed):
    """It turns busy on the way, and is made normal early, so that every rule of `auto` is met."""
    rng, rules = random.Random(seed), Rules(normal_factor=10**6, anomaly_limit=8)
    daemon.set(**vars(rules), event_burst=10**6)
    known = rng.sample(range(16, 330), [8, 90][seed])
    habits, novelties = [39, *known], [*map(number, ["bind", "ptrace", "chmod", "sync", "umask"])]
    reference = Reference(rules)
    run(play, f"[{BUSY_CALLS - 1000}", 39, "]")
    reference.play([39] * (BUSY_CALLS - 1000))
    statuses = [daemon.inspect(play)["status"]]
    for step in range(40):
        if step == 15:
            daemon.ask("normalize", play)
            reference.profile.normalize()
        words = script(rng, habits, known if step % 4 else [rng.choice(novelties)])
        run(play, *words)
        reference.play(words)
        reference.assert_matches(daemon.inspect(play))
        statuses.append(reference.profile.status)
    assert list(dict.fromkeys(statuses)) == ["training", "frozen", "normal"]
    assert reference.count(Finding.ABSORBED) > reference.count(Finding.ANOMALY_LIMIT) == 0
    compare_events(daemon, play, reference)


def test_a_child_inherits_window_and_lfc(either, play):
    usual = [39, 110, "{", 102, 104, "}", 107]
    unusual = [39, 111, 111, "{", 102, 108, "}", 107]
    reference = Reference()
    either.train(play, *usual, then="lock")
    reference.play(usual)
    reference.profile.lock()
    run(play, *unusual)
    reference.play(unusual)
    reference.assert_matches(either.inspect(play))
    seen = [as_modelled(event) for event in either.events("anomaly", play)]
    assert sorted(seen) == sorted(reference.anomalies())


def test_an_anomaly_leaves_the_lfc_at_the_very_call(daemon, play):
    """The calls after it are quiet ones, yet `ebph-ps` and the next anomaly see the exact LFC."""
    daemon.train(play, *[39] * 9, ".", *[110] * 8, 102, *[39] * 8, ".", *[39] * 9, then="lock")
    for quiet_calls, lfc in ((126, 1), (127, 0)):
        with running(play, *[39] * 9, 102, *[39] * quiet_calls, ".") as process:
            at_pause(process)  # its write is one more call
            assert [thread["lfc"] for thread in daemon.threads(play)] == [lfc]


def test_every_rule_of_the_pairs_is_reached(either, play):
    """The random runs may miss a rule; this one passes through them all."""
    rules = Rules(normal_wait=0, anomaly_limit=15, tolerize_limit=12)
    either.set(**vars(rules))
    quiet = [39] * 150
    words = [*quiet, *range(60, 90), *quiet, 102, *quiet, 104, *quiet, 107, 39]
    reference = Reference(rules)
    run(play, *words)
    reference.play(words)
    unreached = {Finding.RARE_CALL, Finding.ABSORBED}
    assert {finding for finding, *_ in reference.findings} == set(Finding) - unreached
    reference.assert_matches(either.inspect(play))
    compare_events(either, play, reference)


@pytest.mark.slow
def test_rare_calls_are_reported_as_in_the_model_and_can_be_accepted(daemon, play):
    """The loop is one that training saw just once, so none of its pairs is new."""
    rules = Rules(detectors="combined", rarity_limit=40)
    daemon.set(**vars(rules))
    usual, loop = [39] * 10, [102, 104, 107]
    reference = Reference(rules)
    daemon.train(play, f"[{EVIDENT_AFTER}", 39, "]", *loop * 6, *usual)
    reference.play([39] * EVIDENT_AFTER + loop * 6 + usual)
    reference.profile.normalize()
    words = [*usual, *loop * 9, *usual * 7, *loop * 20, *usual * 30, *loop * 15]
    run(play, *words)
    reference.play(words)
    expected = [details for finding, *details in reference.findings if finding is Finding.RARE_CALL]
    assert [as_modelled(event) for event in daemon.events("rare_call", play)] == expected != []
    reference.assert_matches(daemon.inspect(play))
    [incident] = daemon.incidents(play)
    assert (incident["anomalies"], incident["rare_calls"]) == (0, len(expected))
    assert "in orders that were rare" in incident["reason"]
    daemon.ask("accept", ids=[incident["id"]])
    run(play, *words)
    assert len(daemon.events("rare_call", play)) == len(expected)

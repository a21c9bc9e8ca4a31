"""The patterns of `exclude` and `protect` mean what they do to fnmatch."""

import random
from fnmatch import fnmatchcase

import pytest

from ebph.daemon.profiles.patterns import Patterns
from tests.harness import sizes

WORDS = *"ab/.-\n\\^é\udc80", "/bin/", "abab", "build"
SYNTAX = *"***??[[]]!", "[a-c]", "[!a]", "[]a]", "[!]]", "[b-a]", "[*]"


def words(rng, choices, most):
    return "".join(rng.choices(choices, k=rng.randint(0, most)))


@pytest.mark.filterwarnings("ignore::FutureWarning")  # of sets that look nested
@sizes(400, 100_000)
def test_patterns_agree_with_fnmatch(size):
    rng, matches = random.Random(size), 0
    for _ in range(size):
        texts = [words(rng, WORDS + SYNTAX, 6) for _ in range(rng.randint(1, 4))]
        patterns = Patterns(texts)
        for _ in range(20):
            like = rng.choice(texts).replace("?", rng.choice("ab/")).replace("[a-c]", "b")
            while "*" in like:
                like = like.replace("*", words(rng, WORDS, 2), 1)
            for path in (like, like[1:], like + like, words(rng, (*WORDS, *"[]!*"), 3)):
                expected = [text for text in texts if fnmatchcase(path, text)] or [None]
                assert patterns.matching(path) in expected, (texts, path)
                matches += expected != [None]
    assert matches > 10 * size


def test_a_thousand_patterns_and_a_hostile_path():
    patterns = Patterns(f"*/build{number}/*/x*" for number in range(1000))
    hostile = "".join(f"/build{number}" for number in range(450))
    assert patterns.matching(hostile) is None
    assert patterns.matching(f"{hostile[:3000]}/build999//x") is not None
    assert patterns.matching("/src/build7/a/b/xy") == "*/build7/*/x*"
    assert Patterns(["*a" * 200 + "*b*"]).matching("a" * 4096) is None

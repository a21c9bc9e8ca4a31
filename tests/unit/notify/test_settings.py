"""notify.toml."""

import contextlib
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ebph.errors import UsageError
from ebph.notify.settings import parse
from ebph.notify.transports.failures import MAX_RETRY_AFTER, seconds_to_wait
from ebph.notify.urls import without_secrets
from tests.harness import HOME

FOLDER = Path("/etc/ebpH")
GOOD = '# url = "x"\nhost = "web1"\n\n[[to]]\nurl = "mailto:root"\n\n[[to]]\n'
WEB = 'url = "https://example.com/SECRET"\n'


@pytest.mark.parametrize(
    "saved",
    [
        lambda it: it.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda it: it.encode("utf-16"),
        lambda it: it.replace("[[to]]", "[[To]]").replace("url =", "URL=").encode(),
        lambda it: it.replace("high", " HIGH").replace("true", "True").replace("_", "-").encode(),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(saved):
    text = f'{GOOD}{WEB}severity = "high"\nreport = true\nca_file = "ca.pem"\n'
    clean = parse(text.encode(), FOLDER)
    assert parse(saved(text), FOLDER) == clean
    assert [(it.line, it.severity, it.ca_file) for it in clean.receivers] == [
        (5, "medium", None),
        (8, "high", FOLDER / "ca.pem"),
    ]


@pytest.mark.parametrize(
    ("rest", "line", "words"),
    [
        ("url = https://example.com/SECRET\n", 8, "Put quotes"),
        ('url = "https://example.com/SECRET', 8, "not TOML"),
        ('url = "example.com/SECRET"', 8, "url is not valid"),
        ('url = "https://example.com:SECRET/"', 8, "url is not valid"),
        ('url = "mailto:a@b\\nBcc: SECRET"', 8, "url is not valid"),
        ('url = "smtp://me:SECRET@example.com"', 8, "not a receiver"),
        ('url = "mailto:root"', 8, "also on line 5"),
        ('severity = "high"', 7, "has no url"),
        (WEB + 'severity = "SECRET"', 9, "low or medium or high"),
        (WEB + 'severty = "high"', 9, "Did you mean severity?"),
        (WEB + '"https://SECRET" = 1', 9, "unknown"),
        (WEB + 'heartbeat = "https://example.com/SECRET"', 9, "above the first [[to]]"),
        (WEB + 'smtp = "smtp://me:SECRET@example.com"', 9, "does not apply"),
        (WEB + '[to.headers]\nX = "SECRET\\r\\nY: 1"', 9, "headers is not valid"),
        ('url = "mailto:a@b"\nsmtp = "smtp://me:1/SECRET@example.com"', 9, "smtp is not valid"),
        (f'url = "mailto:{",".join(f"a{n}" for n in range(32))}"', 8, "more than 32"),
    ],
)
def test_an_error_names_its_line_and_no_secret(rest, line, words):
    with pytest.raises(UsageError) as raised:
        parse((GOOD + rest).encode(), FOLDER)
    assert re.search(rf"line {line}\b", raised.value.message)
    assert words in str(raised.value)
    assert "SECRET" not in str(raised.value)


def test_the_shipped_file_and_the_manual_have_valid_examples():
    shipped = re.sub(r"(?m)^#(?! )", "", (HOME / "installer/notify.toml").read_text())
    manual = (HOME / "docs/notifications.md").read_text().split("```")[1].removeprefix("toml")
    for text in (shipped, manual):
        assert len(parse(text.encode(), FOLDER).receivers) == 4


_values = st.sampled_from(
    ["1", "[]", "[1]", "{}", "true", "[{}]", "nan", "2027-01-04"]
) | st.builds(
    "'{}{}'".format, st.sampled_from(["", "https://", "mailto:", "smtp://", "a://"]), st.text()
)
_names = st.sampled_from(
    ["to", "url", "smtp", "from", "headers", "host", "heartbeat", "heartbeat_interval"]
)
_lines = st.sampled_from(["[[to]]", "[to]", WEB]) | st.builds("{} = {}".format, _names, _values)


@given(st.lists(_lines).map(lambda it: "\n".join(it).encode()) | st.binary())
def test_any_file_is_read_or_refused(content):
    with contextlib.suppress(UsageError):
        settings = parse(content, FOLDER)
        assert settings.receivers or settings.heartbeat


@given(st.text() | st.floats().map(str) | st.just("Fri, 31 Dec 9999 23:59:59 GMT"))
def test_any_retry_after_is_a_bounded_wait(text):
    assert 0 <= seconds_to_wait(text) <= MAX_RETRY_AFTER


def test_retry_after_may_be_a_date():
    assert seconds_to_wait("Fri, 31 Dec 9999 23:59:59 GMT") == MAX_RETRY_AFTER
    assert seconds_to_wait("Sun, 06 Nov 1994 08:49:37 GMT") == 0


def test_a_servers_words_lose_each_part_of_a_url():
    url = "smtp://me%40shop.example:pass%21word@mail.example:587"
    assert (
        without_secrets("535 pass!word is wrong at MAIL.example", [url])
        == "535 *** is wrong at ***"
    )

import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ebph.errors import UsageError
from ebph.settings.fields import FIELDS, Settings
from ebph.settings.sources import parse_assignments, parse_file
from ebph.text import duration

CLEAN = 'normal_wait = "1d12h"\nhooks = "exit-only"\nlog_sequences = true\n'
EXPECTED = Settings(normal_wait=129600, hooks="exit-only", log_sequences=True)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.encode("utf-16"),
        ("\n\n" + CLEAN.replace("\n", "  \n\n")).encode(),
        CLEAN.upper().encode(),
        CLEAN.replace("_", "-").encode(),
    ],
)
def test_a_file_as_people_save_it(content):
    assert parse_file(content) == EXPECTED


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"normal_wiat = 3", "Did you mean normal_wait"),
        (b"normal_wait = 3s", "line 1"),
        (b'normal_wait = "soon"', "3s, 10m or 1d12h"),
        (b"anomaly_limit = -1", "from 0 to"),
        (b"anomaly_limit = 1.5", "whole number"),
        (b"anomaly_limit = true", "whole number"),
        (b"normal_factor = nan", "from 1 to"),
        (b'hooks = "some"', "full or exit-only"),
        (b'exclude = ["ls"]', "begin with / or *"),
        (b"hooks = 'full'\nHOOKS = 'full'", "twice"),
        (b"\n\nhooks = '\xff'", "line 3"),
        (b"#" * (2 << 20), "larger than"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_file_names_the_cause(content, cause):
    with pytest.raises(UsageError) as refusal:
        parse_file(content)
    assert cause in str(refusal.value)


@given(st.integers(0, 3650 * 86400 * 1000))
def test_a_duration_reads_back(milliseconds):
    seconds = milliseconds / 1000
    assert Settings().changed({"normal_wait": duration(seconds)}).normal_wait == seconds


anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(), st.lists
)


@given(st.sampled_from(list(FIELDS)), anything)
def test_any_value_is_refused_or_reads_back(name, value):
    with contextlib.suppress(UsageError):
        settings = Settings().changed({name: value})
        assert Settings().changed(settings.shown()) == settings


@given(st.binary() | st.text("normal_wait=\"'[]#\n 0123456789dhs.").map(str.encode))
def test_any_file_is_refused_or_read(content):
    with contextlib.suppress(UsageError):
        assert isinstance(parse_file(content), Settings)


def test_assignments():
    values = parse_assignments(["normal-wait=3s", "exclude=/tmp/*, /a=b", "normal_wait=10m"])
    assert Settings().changed(values) == Settings(normal_wait=600, exclude=("/tmp/*", "/a=b"))
    with pytest.raises(UsageError, match="NAME=VALUE"):
        parse_assignments(["normal_wait"])

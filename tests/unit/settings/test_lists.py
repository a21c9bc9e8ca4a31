"""Adding to list settings and removing from them."""

import contextlib
import json
import random

import pytest

from ebph.errors import UsageError
from ebph.settings.fields import Settings
from ebph.settings.sources import Sources, combined, parse_assignments, parse_file

DEFAULT = Settings().protect
EDITED = (*(each for each in DEFAULT if each != "*/login"), "/a", "/b")


@pytest.mark.parametrize(
    "text",
    [
        'protect.add = ["/a", "/b", "/a", "*/sshd"]\nprotect.remove = ["*/login", "/absent"]',
        'PROTECT.Add = "/a, /b"\nPROTECT.REMOVE = "*/login"',
        'protect = { remove = ["*/login"], add = ["/a", "/b"] }',
        '[protect]\nadd = ["/a", "/b"]\nremove = ["*/login"]',
    ],
)
def test_a_file_edits_the_default(text):
    assert parse_file(text.encode()) == Settings(protect=EDITED)


def test_the_command_line_edits_what_the_file_gives(tmp_path):
    (tmp_path / "file").write_text('protect.add = ["/a"]\nexclude = ["/x", "/y"]')
    words = "protect+=/b", "protect.remove=*/login", "Exclude -= /x", "redact+=--pin", "redact+=a"
    settings = Sources(tmp_path / "file", True, parse_assignments(words)).read()
    assert settings == Settings(protect=EDITED, exclude=("/y",), redact=("--pin", "a"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('protect += ["/a"]', "write protect.add ="),
        ('forward -= ["command"]', "write forward.remove ="),
        ('protect = ["+/a"]', "set protect.add"),
        ('protect = ["/a"]\nprotect.add = ["/b"]', "either replaced, or added to"),
        ('protect.append = ["/a"]', "Write protect.add or protect.remove"),
        ('protect.add = ["/a"]\nprotect.ADD = ["/b"]', "protect.add is set twice"),
        ('protect.add = ["/a"]\nprotect.remove = ["/a"]', "both added to protect and removed"),
        ('protect.add = ["nginx"]', "begin with / or *"),
        ('forward.remove = ["comand"]', "forward.remove cannot be"),
        ('protect.add.more = ["/a"]', "protect.add cannot be"),
        ("normal_wait.add = 3", "normal_wait is not a list"),
        (f"protect.add = {[f'/{n}' for n in range(1000)]}", "1026 items, and can have 1000"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_edit_names_the_cause(text, cause):
    with pytest.raises(UsageError) as refusal:
        parse_file(text.encode())
    assert cause in str(refusal.value)


@pytest.mark.parametrize("seed", range(100))
def test_assignments_act_in_turn_also_when_some_were_saved_for_a_restart(seed):
    rng, words, expected = random.Random(seed), [], set(DEFAULT)
    for _ in range(rng.randrange(8)):
        items = rng.sample(["/a", "/b", "/c=d", "*/login", "*/sudo"], rng.randrange(3))
        how = rng.choice(["+", "+", ".add", "-", "-", ".remove", ""])
        words.append(f"protect{how}={','.join(items)}")
        if how in ("-", ".remove"):
            expected -= set(items)
        else:
            expected = set(items) | (expected if how else set())
    assert sorted(Settings().changed(parse_assignments(words)).protect) == sorted(expected)
    cut = rng.randint(0, len(words))
    saved = json.loads(json.dumps(parse_assignments(words[:cut])))
    overrides = combined(saved, parse_assignments(words[cut:]))
    assert sorted(Settings().changed(overrides).protect) == sorted(expected)


@pytest.mark.parametrize("seed", range(20))
def test_any_edit_is_refused_or_reads_back(seed):
    rng = random.Random(seed)
    parts = "protect", "redact", "hooks", ".add", ".remove", "+", "-", "=", "/a", "[", "]", ",", " "
    for _ in range(300):
        words = ["".join(rng.choices(parts, k=rng.randrange(7))) for _ in range(2)]
        with contextlib.suppress(UsageError):
            settings = Settings().changed(parse_assignments([f"protect{it}" for it in words]))
            assert Settings().changed(settings.shown()) == settings

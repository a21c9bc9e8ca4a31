"""Lessons as one text, which fits in the file of an incident however many values they have."""

import base64
import json
import zlib
from dataclasses import astuple
from typing import Any, TypeVar

from ebph.model import rarity
from ebph.model.baselines.access import KINDS, Access
from ebph.model.baselines.patterns import Use
from ebph.model.baselines.signs import RULES
from ebph.model.calls import code_of, name_of
from ebph.model.pairs import PairSet
from ebph.model.triage.lessons import BaselineLesson, EntryChange, Gains, Lesson, ProfileLesson

MAX_PACKED = 1 << 20
_MAX_UNPACKED = 16 << 20
_MAX_TIME = 1 << 37
_Value = TypeVar("_Value")


def _of_profile(lesson: ProfileLesson) -> list[object]:
    train, test = (
        [(name_of(call), name_of(earlier), bits) for (call, earlier), bits in pairs.items()]
        for pairs in (lesson.gains.train, lesson.gains.test)
    )
    return [*lesson[:-1], train, test, list(lesson.gains.trigrams.items())]


def _of_change(change: EntryChange) -> list[object]:
    return [change.kind, change.text, *(it and astuple(it) for it in (change.before, change.after))]


def pack(lessons: list[Lesson]) -> str | None:
    """Some lessons as base64 of zlib of JSON; None if they are too large."""
    rows = [
        [time, list(map(_of_profile, profiles)), list(map(_of_change, changes)), accesses]
        for time, profiles, (changes, accesses) in lessons
    ]
    plain = json.dumps(rows).encode()
    text = base64.b64encode(zlib.compress(plain, 1)).decode()
    return text if len(plain) <= _MAX_UNPACKED and len(text) <= MAX_PACKED else None


def _require(condition: object) -> None:
    if not condition:
        raise ValueError


def _typed(value: object, kind: type[_Value]) -> _Value:
    if type(value) is not kind:
        raise TypeError
    return value


def _below(value: object, limit: int) -> int:
    _require(0 <= (number := _typed(value, int)) < limit)
    return number


def _time(value: Any) -> float:
    _require(abs(value) < _MAX_TIME)
    return float(value)


def _read_pairs(rows: Any) -> PairSet:
    pairs = {(code_of(call), code_of(earlier)): _below(bits, 256) for call, earlier, bits in rows}
    _require(all(map(all, pairs)))
    return pairs


def _read_profile(row: Any) -> ProfileLesson:
    key, path, sha256, is_newest, train, test, trigrams = row
    _require(key.isdecimal() and int(key) < 1 << 64 and isinstance(sha256, str | None))
    counts = {_below(slot, rarity.SLOTS): _below(count, rarity.COMMON) for slot, count in trigrams}
    gains = Gains(_read_pairs(train), _read_pairs(test), counts)
    return ProfileLesson(key, _typed(path, str), sha256, _typed(is_newest, bool), gains)


def _read_use(row: Any) -> Use | None:
    if row is None:
        return None
    first, last, samples, grants = row
    _require(RULES.keys() >= set(grants))
    return Use(_time(first), _time(last), tuple(_below(it, 1 << 32) for it in samples), (*grants,))


def _read_change(row: Any) -> EntryChange:
    kind, text, before, after = row
    _require(kind in KINDS)
    return EntryChange(kind, _typed(text, str), _read_use(before), _read_use(after))


def _read_access(row: Any) -> Access:
    access = Access(*row)
    _require(access.kind in KINDS and isinstance(access.object, str))
    _require(all(isinstance(fact, int) and 0 <= fact < 1 << 32 for fact in access[2:]))
    return access


def unpack(text: str) -> list[Lesson]:
    """The lessons that `pack` made a text of. Any other text raises ValueError."""
    try:
        packed = base64.b64decode(text, validate=True)
        return [
            Lesson(
                _time(time),
                list(map(_read_profile, profiles)),
                BaselineLesson(list(map(_read_change, changes)), list(map(_read_access, accesses))),
            )
            for time, profiles, changes, accesses in json.loads(
                zlib.decompressobj().decompress(packed, _MAX_UNPACKED)
            )
        ]
    except (TypeError, AttributeError, RecursionError, zlib.error):
        raise ValueError("it is not a list of lessons") from None

"""Which fields of events and replies have text that a watched process chose, and masking them."""

import asyncio
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar, cast

from ebph.wire.masking import Masker

Fields = TypeVar("Fields", bound=Mapping[str, object])

_WITH_TEXT = frozenset(
    ("cmdline", "reason", "program", "programs", "ancestry", "comm", "path", "cgroup", "unit")
) | {"message", "trace", "value"}
_TEXTS_REMEMBERED = 1024


class Masks:
    """Takes the secrets out of all that leaves the daemon. Only files of mode 600 keep them."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._text = functools.lru_cache(_TEXTS_REMEMBERED)(Masker(patterns).text)

    def apply(self, fields: Fields) -> Fields:
        """An event or an incident without its secrets."""
        masked = {name: self._value(fields[name]) for name in _WITH_TEXT.intersection(fields)}
        return cast(Fields, {**fields, **masked})

    async def apply_to_each(self, rows: Iterable[Fields]) -> list[Fields]:
        """The same for any number of them, without keeping events waiting."""
        masked = []
        for row in rows:
            masked.append(self.apply(row))
            await asyncio.sleep(0)
        return masked

    def _value(self, value: Any) -> Any:
        if isinstance(value, list):
            return list(map(self._value, value))
        if isinstance(value, dict):
            return self.apply(value)
        return self._text(value) if isinstance(value, str) else value

"""Which fields of events and replies have text that a watched process chose, and masking them."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, cast

from ebph.text import CUT
from ebph.wire.masking import MASK, Masker

Fields = TypeVar("Fields", bound=Mapping[str, object])

_WITH_TEXT = frozenset(
    {"cmdline", "reason", "program", "programs", "ancestry", "comm", "path", "cgroup", "unit"}
    | {"message", "trace", "value", "workload", "object", "accesses", "earlier"}
    | {"container_name", "image", "pod", "namespace"}
    | {"incidents", "profiles", "entries", "skipped", "notes"}
)
_TEXTS_REMEMBERED = 1024
# Events may take this share of the daemon's time to mask, and this many seconds at once.
_SHARE, _BURST = 0.25, 0.1
_LONG_TEXT = 1200  # longer than a command line can be; such texts get half of that burst


def _apply(fields: Fields, mask: Callable[[str], str]) -> Fields:
    def masked(value: Any) -> Any:
        if isinstance(value, list):
            items = list(map(masked, value))
            return value if items == value else items
        if isinstance(value, dict):
            return _apply(value, mask)
        return mask(value) if isinstance(value, str) else value

    texts = {name: masked(fields[name]) for name in _WITH_TEXT.intersection(fields)}
    if all(fields[name] == text for name, text in texts.items()):
        return fields  # a copy of each incident in a long list is slow to free
    return cast(Fields, {**fields, **texts})


class Masks:
    """Takes the secrets out of all that leaves the daemon. Only files of mode 600 keep them."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._masker = Masker(patterns)
        self._known: dict[str, str] = {}
        self._paid_at = 0.0
        """When the time that events took to mask will have been within their share."""

    def for_event(self, event: Fields) -> Fields:
        """An event without its secrets. In a flood, a long text or a suspect one is left out."""
        return _apply(event, self._in_haste)

    async def for_reply(self, incident: Fields) -> Fields:
        """An incident without its secrets. Events go first, so a long list delays none."""
        await asyncio.sleep(0)
        return _apply(incident, self._masked)

    def _in_haste(self, text: str) -> str:
        if text in self._known:
            return self._known[text]
        now, began = time.monotonic(), time.thread_time()
        is_long = len(text) > _LONG_TEXT
        if (self._paid_at - now) * _SHARE > (_BURST / 2 if is_long else _BURST):
            return MASK + CUT if is_long or self._masker.may_mask(text) else text
        masked = self._masked(text)
        self._paid_at = max(self._paid_at, now) + (time.thread_time() - began) / _SHARE
        return masked

    def _masked(self, text: str) -> str:
        if text not in self._known:
            if len(self._known) >= _TEXTS_REMEMBERED:
                del self._known[next(iter(self._known))]
            self._known[text] = self._masker.text(text)
        return self._known[text]

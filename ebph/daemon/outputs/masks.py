"""Masking secrets in the fields of events and replies that hold a watched process's text."""

import posixpath
import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import Any, TypeVar, cast

from ebph.daemon.pacing import paced
from ebph.errors import EbphError
from ebph.masking import MASK, Masker
from ebph.text import CUT, printable, shortened, valid_unicode

Fields = TypeVar("Fields", bound=Mapping[str, object])
Result = TypeVar("Result")

_WITH_TEXT = frozenset(
    {
        "cmdline",
        "reason",
        "deed",
        "cause",
        "program",
        "programs",
        "ancestry",
        "comm",
        "path",
        "cgroup",
        "unit",
    }
    | {"message", "trace", "value", "workload", "object", "accesses", "earlier"}
    | {"container_name", "image", "pod", "namespace"}
    | {"incidents", "profiles", "entries", "skipped", "notes", "name", "departures", "baselines"}
    | {"coverage", "unchecked", "enforced", "targets", "mutes", "warnings", "old_path", "outcome"}
)
_LONG_LISTS = frozenset({"incidents", "profiles", "baselines", "entries", "departures"})
_WORD = re.compile(r"[^\s`'\"(](?:\S*[^\s`'\"),;:.])?")
_TEXTS_REMEMBERED = 1024
# Masking events may use this share of the daemon's time, in bursts of this many seconds.
_SHARE, _BURST = 0.25, 0.1
_LONG_TEXT = 1200  # longer than a command line can be; such texts get half of that burst


def _apply(fields: Fields, mask: Callable[[str], str], names: Set[str] = _WITH_TEXT) -> Fields:
    def masked(value: Any) -> Any:
        if isinstance(value, list):
            items = list(map(masked, value))
            return value if items == value else items
        if isinstance(value, dict):
            return _apply(value, mask)
        return mask(value) if isinstance(value, str) else value

    texts = {name: masked(fields[name]) for name in fields.keys() & names}
    if all(fields[name] == text for name, text in texts.items()):
        return fields  # do not copy: a long list of copies is slow to free
    return cast(Fields, {**fields, **texts})


class Masks:
    """Masks the secrets in everything that the daemon sends. Only files of mode 600 keep them."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._masker = Masker(patterns)
        self._known: dict[str, str] = {}
        self._budget_full_at = 0.0
        """When the time budget for masking events will be full again."""

    def for_event(self, event: Fields) -> Fields:
        """Mask an event.

        Past the time budget, long or suspect texts are replaced whole by a mask.
        """
        return _apply(event, self._masked_within_budget)

    async def for_reply(self, result: Result) -> Result:
        """Mask a command's result. Yields to the event loop during a long list."""
        if isinstance(result, list):
            return cast(Result, [_apply(row, self.masked) async for row in paced(result)])
        fields = dict(cast(Mapping[str, Any], result))
        for name in fields.keys() & _LONG_LISTS:
            if isinstance(fields[name], list):
                fields[name] = await self.for_reply(fields[name])
        if "message" in fields:
            fields["message"] = self.in_message(fields["message"])
        return cast(Result, _apply(fields, self.masked, _WITH_TEXT - _LONG_LISTS - {"message"}))

    def in_message(self, message: str) -> str:
        """Mask the names in one of ebpH's own messages.

        Each word is masked separately. Otherwise the `--key 7` in a hint would look like a secret.
        """
        return _WORD.sub(lambda word: self.masked(word[0]), message)

    def shown_as(self, typed: str, names: Iterable[str]) -> set[str]:
        """The names whose masked form, whole or as a base name, equals the masked text `typed`."""
        if MASK not in typed:
            return set()
        shown = {name: printable(self.masked(valid_unicode(name))) for name in names}
        typed = printable(typed)
        return {name for name, it in shown.items() if typed in (it, posixpath.basename(it))}

    def unmasked(self, typed: str, names: Iterable[str]) -> str:
        """The real name for a name that was typed in masked form, or `typed` if none matches."""
        if len(meant := self.shown_as(typed, names)) > 1:
            message = f"{len(meant)} names are shown as {shortened(typed, 512)!r}"
            raise EbphError(message, "Give the full name, including its secret.")
        return next(iter(meant), typed)

    def _masked_within_budget(self, text: str) -> str:
        if text in self._known:
            return self._known[text]
        now, began = time.monotonic(), time.thread_time()
        is_long = len(text) > _LONG_TEXT
        if (self._budget_full_at - now) * _SHARE > (_BURST / 2 if is_long else _BURST):
            return MASK + CUT if is_long or self._masker.may_mask(text) else text
        masked = self.masked(text)
        self._budget_full_at = (
            max(self._budget_full_at, now) + (time.thread_time() - began) / _SHARE
        )
        return masked

    def masked(self, text: str) -> str:
        """A name or a command line without its secrets."""
        if text not in self._known:
            if len(self._known) >= _TEXTS_REMEMBERED:
                del self._known[next(iter(self._known))]
            self._known[text] = self._masker.text(text)
        return self._known[text]

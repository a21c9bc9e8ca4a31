"""Adding to a list setting and removing from it, instead of replacing it.

Such an *edit* is a table, as TOML reads `protect.add = [...]`: `{"add": [...], "remove": [...]}`.
"""

from collections.abc import Mapping
from typing import NamedTuple

from ebph.errors import UsageError
from ebph.settings.kinds import Kind

_SUFFIXES = {".add": "add", "+": "add", ".remove": "remove", "-": "remove"}


class Edit(NamedTuple):
    """The items that a list gains and loses. No item is in both."""

    add: tuple[object, ...]
    remove: tuple[object, ...]

    def applied_to(self, items: tuple[object, ...]) -> tuple[object, ...]:
        """A list after this edit. An item that it has already is not added again."""
        removed = set(self.remove)
        return tuple(item for item in dict.fromkeys(items + self.add) if item not in removed)

    def then(self, later: "Edit") -> "Edit":
        """A single edit with the effect of this one followed by `later`."""
        undoing = Edit(later.remove, later.add)
        return Edit(later.applied_to(self.add), undoing.applied_to(self.remove))


def split_edit(spelling: str, value: object) -> tuple[str, object]:
    """Split `protect.add` or `protect+` into the setting's name and an edit with the value."""
    name = spelling.strip()
    for suffix, verb in _SUFFIXES.items():
        if name.lower().endswith(suffix):
            return name[: -len(suffix)], {verb: value}
    return spelling, value


def parse_edit(name: str, kind: Kind, table: Mapping[str, object]) -> Edit:
    """The edit that a table asks for."""
    parts: dict[str, tuple[object, ...]] = {}
    for spelling, items in table.items():
        verb = spelling.strip().lower()
        if verb not in Edit._fields:
            hint = f"Write {name}.add or {name}.remove."
            raise UsageError(f"unknown setting {f'{name}.{spelling}'[:80]!r}", hint)
        if verb in parts:
            raise UsageError(f"{name}.{verb} is set twice", "Remove one of them.")
        parts[verb] = kind.checked(f"{name}.{verb}", items)
    edit = Edit(parts.get("add", ()), parts.get("remove", ()))
    if both := set(edit.add).intersection(edit.remove):
        item = min(map(str, both))[:80]
        raise UsageError(f"{item!r} is both added to {name} and removed", "Leave out one of them.")
    return edit

"""Where settings come from: the settings file, and `--set` on the command line."""

import dataclasses
import re
from collections.abc import Mapping
from pathlib import Path

from ebph.errors import UnfitError, UsageError, reason
from ebph.paths import Paths
from ebph.settings import toml
from ebph.settings.fields import Settings, assignment, edit_of, value_after

_DEFAULTS = Settings()
_EDIT_OPERATOR = re.compile(r"^[ \t]*(\w{1,32})[ \t]*([+-])=", re.MULTILINE)


def parse_assignments(assignments: list[str]) -> dict[str, object]:
    """The values of `--set NAME=VALUE` options, and edits such as `NAME+=ITEM`."""
    values: dict[str, object] = {}
    for text in assignments:
        name, equals, value = text.partition("=")
        if not equals:
            raise UsageError(f"--set {text} has no value", "Write --set NAME=VALUE.")
        values = combined(values, dict([assignment(name, value)]))
    return values


def combined(earlier: Mapping[str, object], later: Mapping[str, object]) -> dict[str, object]:
    """Merge two sets of overrides. A later value wins, and a later edit builds on the earlier."""
    values = {**earlier, **later}
    for name in earlier.keys() & later.keys():
        if (edit := edit_of(name, later[name])) is None:
            continue
        if (first := edit_of(name, earlier[name])) is None:
            values[name] = value_after(name, value_after(name, (), earlier[name]), later[name])
        else:
            values[name] = first.then(edit)._asdict()
    return values


def parse_file(content: bytes, defaults: Settings = _DEFAULTS) -> Settings:
    """The settings in a file's content."""
    text = toml.text_of(content)
    hint = 'Write one NAME = VALUE a line, with quotes around text, as in normal_wait = "3d".'
    try:
        values = toml.parse(text, hint)
    except UsageError as error:
        if edit := _EDIT_OPERATOR.search(text):
            verb = "add" if edit[2] == "+" else "remove"
            error.hint = f"TOML has no {edit[2]}=: write {edit[1]}.{verb} = [...]."
        elif "Cannot overwrite" in error.message or "Cannot mutate" in error.message:
            error.hint = (
                "Set each name once. A list is either replaced, or added to and removed from."
            )
        raise
    names = [assignment(spelling, value)[0] for spelling, value in values.items()]
    for name in names:
        if names.count(name) > 1:
            raise UsageError(f"{name} is set twice", "Remove one of them.")
    return defaults.changed(values)


@dataclasses.dataclass(frozen=True)
class Sources:
    """Where settings come from: a file, and the command line, which overrides it."""

    file: Path
    required: bool
    overrides: Mapping[str, object]
    read_once: bool = True
    """Whether the file may be a pipe or a device, which cannot be read a second time."""
    defaults: Settings = _DEFAULTS

    @classmethod
    def given(cls, paths: Paths, config: str | None, overrides: Mapping[str, object]) -> "Sources":
        """The sources of a command line. Without --config, the instance's file if it has one."""
        return cls(Path(config or paths.settings), bool(config), overrides)

    def read(self) -> Settings:
        """Read the file, and apply the overrides."""
        try:
            if not self.read_once:
                toml.check_is_regular(self.file)
            with self.file.open("rb") as stream:
                settings = parse_file(stream.read(toml.MAX_FILE_BYTES + 1), self.defaults)
        except OSError as error:
            if self.required or not isinstance(error, FileNotFoundError):
                message = f"cannot read {self.file}: {reason(error)}"
                raise UnfitError(message, "Check its path and its permissions.") from None
            settings = self.defaults
        except UsageError as error:
            raise UnfitError(f"{self.file}: {error.message}", error.hint) from None
        return settings.changed(self.overrides)


def settings_if_readable(paths: Paths) -> Settings:
    """The settings in an instance's file, or else the defaults: for commands with no daemon."""
    try:
        return Sources(paths.settings, required=False, overrides={}, read_once=False).read()
    except UnfitError:
        return Settings()

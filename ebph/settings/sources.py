"""Where settings come from: the settings file, and `--set` on the command line."""

import codecs
import dataclasses
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path

from ebph.errors import UnfitError, UsageError, reason
from ebph.paths import Paths
from ebph.settings.fields import Settings, assignment, edit_of, value_after

MAX_FILE_BYTES = 1 << 20
"""A larger settings file is refused."""
_SWITCH_VALUE = re.compile(r"^[\w \t-]+=[ \t]*(true|false)\b", re.IGNORECASE | re.MULTILINE)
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


def parse_file(content: bytes) -> Settings:
    """The settings in a file's content."""
    if len(content) > MAX_FILE_BYTES:
        raise UsageError("it is larger than 1 MiB", "Check that it is the right file.")
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UsageError(f"line {line} is not UTF-8", "Save the file as UTF-8.") from None
    try:
        text = re.sub(r"\r\n?", "\n", text)
        values = tomllib.loads(_SWITCH_VALUE.sub(lambda value: value[0].lower(), text))
    except (ValueError, RecursionError) as error:
        hint = 'Write one NAME = VALUE a line, with quotes around text, as in normal_wait = "3d".'
        if edit := _EDIT_OPERATOR.search(text):
            verb = "add" if edit[2] == "+" else "remove"
            hint = f"TOML has no {edit[2]}=: write {edit[1]}.{verb} = [...]."
        elif str(error).startswith(("Cannot overwrite", "Cannot mutate")):
            hint = "Set each name once. A list is either replaced, or added to and removed from."
        raise UsageError(f"it is not TOML: {error}", hint) from None
    names = [assignment(spelling, value)[0] for spelling, value in values.items()]
    for name in names:
        if names.count(name) > 1:
            raise UsageError(f"{name} is set twice", "Remove one of them.")
    return Settings().changed(values)


def _check_is_regular(path: Path) -> None:
    """Refuse a FIFO or a device without opening it, since that could wait for ever."""
    if path.exists() and not (path.is_file() or path.is_dir() or path.samefile(os.devnull)):
        raise UsageError("it is not a regular file", "Put the settings in one.")


@dataclasses.dataclass(frozen=True)
class Sources:
    """Where settings come from: a file, and the command line, which overrides it."""

    file: Path
    required: bool
    overrides: Mapping[str, object]
    read_once: bool = True
    """Whether the file may be a pipe or a device, which cannot be read a second time."""

    @classmethod
    def given(cls, paths: Paths, config: str | None, overrides: Mapping[str, object]) -> "Sources":
        """The sources of a command line. Without --config, the instance's file if it has one."""
        return cls(Path(config or paths.settings), bool(config), overrides)

    def read(self) -> Settings:
        """Read the file, and apply the overrides."""
        try:
            if not self.read_once:
                _check_is_regular(self.file)
            with self.file.open("rb") as stream:
                settings = parse_file(stream.read(MAX_FILE_BYTES + 1))
        except OSError as error:
            if self.required or not isinstance(error, FileNotFoundError):
                message = f"cannot read {self.file}: {reason(error)}"
                raise UnfitError(message, "Check its path and its permissions.") from None
            settings = Settings()
        except UsageError as error:
            raise UnfitError(f"{self.file}: {error.message}", error.hint) from None
        return settings.changed(self.overrides)


def settings_if_readable(paths: Paths) -> Settings:
    """The settings in an instance's file, or else the defaults: for commands with no daemon."""
    try:
        return Sources(paths.settings, required=False, overrides={}, read_once=False).read()
    except UnfitError:
        return Settings()

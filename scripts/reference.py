"""Writes the reference of commands and of settings, from the parsers and from `Settings`.

`make docs` runs this. Each page keeps its introduction, which is everything above MARK.
"""

import argparse
import json
import re
from collections.abc import Callable, Iterator

from ebph import console
from ebph.cli.admin import HEADINGS
from ebph.settings.fields import FIELDS, Settings
from installer import manuals

MARK = "<!-- `make docs` writes the rest. -->\n"
_COMMON_OPTIONS = {action.dest for action in console.new_parser("", "")._actions}
"""Every command has these, so the introduction describes them."""


def _markdown(text: str) -> str:
    """A help text, with each * outside backquotes escaped."""
    return re.sub(r"`[^`]*`|\*", lambda it: r"\*" if it[0] == "*" else it[0], text)


def _spelling(action: argparse.Action) -> str:
    """An argument as it is typed, such as `--since WHEN` or `ID...`."""
    value = action.metavar or "|".join(action.choices or ()) or action.dest.upper()
    value = " ".join(value) if isinstance(value, tuple) else value
    value += "..." if action.nargs in ("*", "+") else ""
    words = ["/".join(action.option_strings), "" if action.nargs == 0 else value]
    return f"`{' '.join(filter(None, words))}`"


def _command(name: str, parser: argparse.ArgumentParser, seen: dict[str, str]) -> Iterator[str]:
    """A command's description and arguments. `seen` has the command that first described each."""
    described: list[str] = []
    repeated: dict[str, list[str]] = {}
    for action in parser._actions:
        is_listed = action.help != argparse.SUPPRESS and action.dest not in _COMMON_OPTIONS
        if not is_listed or isinstance(action, argparse._SubParsersAction):
            continue
        line = f"- {_spelling(action)}: {_markdown(str(action.help))}"
        if (first := seen.setdefault(line, name)) == name:
            described += [] if line in described else [line]
        else:
            repeated.setdefault(first, []).append(_spelling(action).split()[0].strip("`"))
    for first, names in repeated.items():
        described.append(f"- {', '.join(f'`{it}`' for it in names)}: see `{first}`")
    yield _markdown(str(parser.description))
    if described:
        yield "\n".join(described)


def _commands() -> Iterator[str]:
    """The paragraphs of docs/commands.md."""
    seen: dict[str, str] = {}
    for program in manuals.commands():
        parser = manuals.parser_of(program)
        if program != "ebph-admin":
            yield f"## {program}"
            yield from _command(program, parser, seen)
        for subparser in manuals.subparsers(parser):
            name = subparser.prog.removeprefix(f"{program} ")
            if program == "ebph-admin" and name in HEADINGS:
                yield f"## {program}: {HEADINGS[name].lower()}"
            yield f"### {name}"
            if (first := seen.setdefault(str(subparser.description), program)) == program:
                yield from _command(name, subparser, seen)
            else:
                yield f"As `{first} {name}`."


def _settings() -> Iterator[str]:
    """The table of docs/settings.md."""
    rows = ["| Setting | Default | Values | Meaning |", "| --- | --- | --- | --- |"]
    for name, value in Settings().shown().items():
        about = FIELDS[name]
        default = value if isinstance(value, str) else json.dumps(value)
        values = about["kind"].expected.rpartition("from ")[2]
        meaning = about["meaning"] + (" Needs a restart." if about["restart"] else "")
        rows.append(f"| `{name}` | `{default}` | {_markdown(values)} | {_markdown(meaning)} |")
    yield "\n".join(rows)


PAGES: dict[str, Callable[[], Iterator[str]]] = {
    "docs/commands.md": _commands,
    "docs/settings.md": _settings,
}


def page(name: str) -> str:
    """What one of the PAGES should contain."""
    introduction = (manuals.HOME / name).read_text().partition(MARK)[0]
    return "\n".join([introduction + MARK, *(f"{each}\n" for each in PAGES[name]())])


if __name__ == "__main__":
    for each in PAGES:
        (manuals.HOME / each).write_text(page(each))

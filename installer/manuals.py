"""Man pages, completions and the commented settings file, made from the product's declarations."""

import argparse
import importlib
import json
import textwrap
import tomllib
from pathlib import Path

from ebph.settings.fields import FIELDS, Settings

HOME = Path(__file__).resolve().parent.parent
_DAEMON = "ebphd"


def commands() -> dict[str, str]:
    """Each command's module."""
    scripts = tomllib.loads((HOME / "pyproject.toml").read_text())["project"]["scripts"]
    return {name: target.partition(":")[0] for name, target in scripts.items()}


def parser_of(name: str) -> argparse.ArgumentParser:
    """A command's parser."""
    parser: argparse.ArgumentParser = importlib.import_module(commands()[name]).build_parser()
    return parser


def man_page(name: str) -> str:
    """A command's page, in section 8."""
    try:
        from argparse_manpage.manpage import Manpage
    except ModuleNotFoundError:  # Debian 12's is older than that name
        from build_manpages.manpage import Manpage

    parser = parser_of(name)
    summary = str(parser.description)
    others = ", ".join([*(f"{other}(8)" for other in commands() if other != name), "ebph.toml(5)"])
    vars(parser)["man_short_description"] = summary[0].lower() + summary[1:].rstrip(".")
    vars(parser)["_manpage"] = [
        {"heading": "exit status", "content": str(parser.epilog).removeprefix("Exit status: ")},
        {"heading": "see also", "content": others},
    ]
    return f'.TH {name.upper()} 8 "" ebpH\n' + str(Manpage(parser)).partition("\n")[2]


def completion(name: str) -> str:
    """A command's completion script for bash."""
    import shtab

    parser = parser_of(name)
    for each in [parser, *subparsers(parser)]:
        for action in each._actions:
            if action.metavar in ("PATH", "FILE", "DIR"):
                vars(action)["complete"] = (
                    shtab.DIRECTORY if action.metavar == "DIR" else shtab.FILE
                )
            elif action.metavar == "NAME":
                action.choices = list(FIELDS)
    script = str(shtab.complete(parser, "bash"))
    # shtab 1.5.7 reads only the first of the choices.
    script = script.replace('"${current_action}_choices"', '"${current_action}_choices[*]"')
    return script.replace('"${current_action_choices}"', '"${current_action_choices// /$IFS}"')


def subparsers(parser: argparse.ArgumentParser) -> list[argparse.ArgumentParser]:
    """The parsers of a command's subcommands."""
    groups = [each for each in parser._actions if isinstance(each, argparse._SubParsersAction)]
    return [command for group in groups for command in group.choices.values()]


def _settings() -> list[tuple[str, str]]:
    """Each setting as a line with its default, and its description."""
    return [
        (
            f"{name} = {json.dumps(value)}",
            f"{about['meaning']} Give {about['kind'].expected}."
            + (" A change needs a restart." if about["restart"] else ""),
        )
        for name, value in Settings().shown().items()
        for about in [FIELDS[name]]
    ]


def settings_file() -> str:
    """ebph.toml, with every default commented out."""
    parts = ["# Settings of ebpH, shown with their defaults. After a change: ebph-admin reload\n"]
    for line, description in _settings():
        comment = textwrap.fill(description, 80, initial_indent="# ", subsequent_indent="# ")
        parts.append(f"{comment}\n#{line}\n")
    return "\n".join(parts)


def settings_man_page() -> str:
    """ebph.toml(5)."""
    head = (
        '.TH EBPH.TOML 5 "" ebpH\n.SH NAME\nebph.toml \\- settings of the ebpH daemon\n'
        ".SH DESCRIPTION\n/etc/ebpH/ebph.toml is optional, and holds any of these settings.\n"
        "They are shown with their defaults.\n"
    )
    entries = "".join(f".TP\n\\fB{line}\\fR\n{description}\n" for line, description in _settings())
    return f"{head}{entries}.SH SEE ALSO\n{_DAEMON}(8), ebph-admin(8)\n"

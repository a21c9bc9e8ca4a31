"""The programs of a checkout with their subcommands, positionals and flags, from `--help`."""

import os
import re
import tomllib
from concurrent.futures import ThreadPoolExecutor

from tests.harness import run

_STARTS_A_DAEMON = "run", "start", "restart"


def _help(checkout, scratch, words):
    # If a command ever ignores --help, these options keep it away from the host's own daemon.
    isolation = ["--root", scratch]
    if words[-1] in _STARTS_A_DAEMON:
        isolation += ["--under", os.getpid()]
    environment = os.environ | {"COLUMNS": "1000", "NO_COLOR": "1"}
    return run(
        checkout / "bin" / words[0], *words[1:], "--help", *isolation, env=environment
    ).stdout


def _entries(text, depth):
    """The first column of the lists in a help text. Subcommands are indented further."""
    return re.findall(rf"^ {{{depth}}}(\S+(?: \S+)*)", text.partition("\n\n")[2], re.MULTILINE)


def _choices(name, metavar):
    return [f"{name} = {each}" for each in metavar[1:-1].split(",")] if metavar[0] == "{" else []


def _flags(entry):
    names = re.findall(r"(?:^|, )(-[\w-]+)", entry)
    metavar = entry.rpartition(names[-1])[2].strip()
    for name in names:
        yield f"{name} VALUE" if metavar else name
        yield from _choices(name, metavar) if metavar else ()


def _requirements(usage):
    """The required flags and arguments: those that a usage line has outside all brackets."""
    removed = True
    while removed:
        usage, removed = re.subn(r"\[[^][]*\]|\([^()]*\)|\.\.\.", "", usage)
    flag = r"(?<!\S)(-[\w-]+)(?: \S+)?"
    yield from (f"needs {name}" for name in re.findall(flag, usage))
    for place, _ in enumerate(re.sub(flag, "", usage).split(), 1):
        yield f"needs argument {place}"


def _facts(command, text):
    usage = " ".join(text.partition("\n\n")[0].split()).removeprefix(f"usage: {command}")
    entries = _entries(text, 2)
    for place, metavar in enumerate((each for each in entries if each[0] != "-"), 1):
        yield f"argument {place}"
        yield from _choices(f"argument {place}", metavar)
        if f"[{metavar} ...]" in usage:
            yield f"argument {place} repeats"
    for entry in entries:
        yield from _flags(entry) if entry[0] == "-" else ()
    yield from _requirements(usage)


def describe(checkout, scratch):
    """The facts of each command and subcommand, and the names of the console scripts."""
    scripts = sorted(tomllib.loads((checkout / "pyproject.toml").read_text())["project"]["scripts"])
    commands, found = [(name,) for name in scripts], {}
    with ThreadPoolExecutor(2) as pool:
        while commands:
            helps = pool.map(lambda words: _help(checkout, scratch, words), commands)
            texts = dict(zip(commands, helps, strict=True))
            commands = [(*words, name) for words in texts for name in _entries(texts[words], 4)]
            found |= {" ".join(words): text for words, text in texts.items()}
    facts = {command: list(_facts(command, text)) for command, text in sorted(found.items())}
    return {"console scripts": scripts, **facts}

"""`ebph-admin export`, `import`, `diff` and `merge`. The store's code is imported only for them."""

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from ebph import console
from ebph.client import Client
from ebph.text import printable, valid_unicode
from ebph.wire import commands, replies

if TYPE_CHECKING:
    from ebph.store.format import Stored


def add_commands(subcommands: Any) -> None:
    """Add `export`, `import`, `diff` and `merge` to ebph-admin."""
    export = console.add_command(
        subcommands, "export", "write profiles to a file, for another host"
    )
    console.add_target(export).add_argument("--all", action="store_true", help="every profile")
    export.set_defaults(run=_export)
    command = console.add_command(
        subcommands, "import", "add profiles to those of the same content"
    )
    command.add_argument("files", nargs="+", metavar="FILE", help="from export, merge or replay")
    command.add_argument(
        "--to", metavar="PATH", help="add it to this executable's, whatever its hash"
    )
    command.set_defaults(run=_import)
    command = console.add_command(
        subcommands, "diff", "list the pairs that only one of two profiles has"
    )
    for name in ("first", "second"):
        command.add_argument(name, metavar="FILE", help="a file of profiles, or an executable")
    command.set_defaults(run=_diff)
    merge = console.add_command(
        subcommands, "merge", "join profiles of the same content; needs no daemon"
    )
    merge.add_argument("files", nargs="+", metavar="FILE", help="from export")
    merge.add_argument("--as-one", action="store_true", help="join them all, whatever their hashes")
    merge.set_defaults(run=_merge)
    for each in (export, merge):
        each.add_argument(
            "-o", "--output", metavar="FILE", type=Path, required=True, help="the file to write"
        )


def _export(arguments: argparse.Namespace) -> None:
    target = {"all": True} if arguments.all else console.target(arguments)
    result = Client(arguments.root).ask(commands.EXPORT, **target)
    console.write_file(arguments.output, result["content"].encode())
    message = f"Exported {result['profiles']} profiles to {arguments.output}"
    if result["left_out"]:
        message += f", and left out {result['left_out']} with no content hash"
    counts = {"profiles": result["profiles"], "left_out": result["left_out"]}
    console.show(arguments, counts, message)


def _import(arguments: argparse.Namespace) -> None:
    files = [os.path.realpath(name) for name in arguments.files]
    to = arguments.to and console.executable_path(arguments.to)
    result = Client(arguments.root).ask(commands.IMPORT, files=files, to=to)
    if not arguments.json:
        console.print_table(
            ["PATH", "OUTCOME"], ((r["path"], r["outcome"]) for r in result["profiles"])
        )
    console.show(arguments, result, result["message"])


def _merge(arguments: argparse.Namespace) -> None:
    from ebph.store import bundle

    profiles = [stored for name in arguments.files for stored in bundle.read(name)]
    merged = bundle.merged(profiles, as_one=arguments.as_one)
    console.write_file(arguments.output, bundle.pack(merged))
    message = f"Merged {len(profiles)} profiles into {len(merged)}, in {arguments.output}"
    console.show(arguments, {"read": len(profiles), "profiles": len(merged)}, message)


def _profiles_of(name: str, root: str | None) -> "list[Stored]":
    from ebph.store import bundle

    path = console.executable_path(name)
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as stream:
            is_program = stream.read(4).startswith((b"\x7fELF", b"#!"))
    except OSError:
        is_program = False
    if is_program:
        return bundle.unpack(Client(root).ask(commands.EXPORT, path=path)["content"].encode())
    return bundle.merged(bundle.read(name))


class _Difference(TypedDict):
    paths: list[str | None]
    statuses: list[str | None]
    only_first: replies.Pairs
    only_second: replies.Pairs


def _compare(first: "Stored | None", second: "Stored | None") -> _Difference:
    """Compare two profiles by the sets that calls are, or would be, checked against."""
    from ebph.model.merge import without
    from ebph.model.pairs import named

    sides = first, second
    one, other = (each.pairs.sets()[each.state.status.testing] if each else {} for each in sides)
    return {
        "paths": [valid_unicode(each.executable.path) if each else None for each in sides],
        "statuses": [each.state.status.value if each else None for each in sides],
        "only_first": named(without(one, other)),
        "only_second": named(without(other, one)),
    }


def _diff(arguments: argparse.Namespace) -> None:
    firsts, seconds = (_profiles_of(n, arguments.root) for n in (arguments.first, arguments.second))
    if len(firsts) == len(seconds) == 1:
        rows = [_compare(firsts[0], seconds[0])]
    else:
        rows, left = [], {each.executable.sha256 or id(each): each for each in seconds}
        by_path = {each.executable.path: key for key, each in left.items()}
        for first in firsts:
            key = first.executable.sha256 or 0
            key = key if key in left else by_path.get(first.executable.path, 0)
            rows.append(_compare(first, left.pop(key, None)))
        rows += [_compare(None, second) for second in left.values()]
    rows = [
        row
        for row in rows
        if row["only_first"] or row["only_second"] or len({*row["statuses"]}) > 1
    ]
    if arguments.json:
        console.print_json(rows)
        return
    for row in rows:
        for sign, path, status in zip("-+", row["paths"], row["statuses"], strict=True):
            print(printable(f"{sign * 3} {path} ({status})" if path else f"{sign * 3} no profile"))
        if not all(row["paths"]):
            continue
        for sign, pairs in (("-", row["only_first"]), ("+", row["only_second"])):
            for call, earlier, distances in pairs:
                print(f"{sign} {call} after {earlier} at {','.join(map(str, distances))}")
    print(f"{len(rows)} profiles differ")

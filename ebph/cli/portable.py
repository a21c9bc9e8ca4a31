"""`ebph-admin export`, `import`, `diff` and `merge`. The store's code is imported only for them."""

import argparse
import os
from pathlib import Path
from typing import Any

from ebph import console
from ebph.client import Client
from ebph.wire import commands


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

    records, count = bundle.merge_files(arguments.files, as_one=arguments.as_one)
    console.write_file(arguments.output, bundle.heading(len(records)), *records)
    message = f"Merged {count} profiles into {len(records)}, in {arguments.output}"
    console.show(arguments, {"read": count, "profiles": len(records)}, message)


def _diff(arguments: argparse.Namespace) -> None:
    from ebph.cli.diff import print_differences

    print_differences(arguments.first, arguments.second, arguments.root, as_json=arguments.json)

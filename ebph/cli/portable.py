"""`ebph-admin export`, `import`, `diff` and `merge`. They import the store lazily, for speed."""

import argparse
import os
import sys
from pathlib import Path
from typing import Any

from ebph import console
from ebph.client import Client
from ebph.errors import UsageError
from ebph.text import counted, printable
from ebph.wire import commands


class _AddSide(argparse.Action):
    """Collects the files and workloads of `diff` in the order in which they were given."""

    def __call__(
        self, _parser: object, namespace: argparse.Namespace, value: Any, flag: str | None = None
    ) -> None:
        namespace.sides = [*namespace.sides, (value, flag is not None)]


def _counted(profiles: int, baselines: int) -> str:
    if profiles and baselines:
        return f"{counted(profiles, 'profile')} and {counted(baselines, 'baseline')}"
    return counted(baselines, "baseline") if baselines else counted(profiles, "profile")


def add_commands(subcommands: Any) -> None:
    """Add `export`, `import`, `diff` and `merge` to ebph-admin."""
    export = console.add_command(
        subcommands, "export", "write profiles and baselines to a file, for another host"
    )
    targets = console.add_target(export)
    targets.add_argument("--all", action="store_true", help="every profile and baseline")
    export.set_defaults(run=_export)
    command = console.add_command(
        subcommands, "import", "add exported profiles and baselines to this host's"
    )
    command.add_argument("files", nargs="+", metavar="FILE", help="from export, merge or replay")
    destination = command.add_mutually_exclusive_group()
    destination.add_argument(
        "--to", metavar="PATH", help="add a profile to this executable's, whatever its hash"
    )
    destination.add_argument(
        "--workload", help="add a baseline to this workload's, whatever its name"
    )
    command.set_defaults(run=_import)
    command = console.add_command(subcommands, "diff", "show how two profiles or baselines differ")
    for name in ("first", "second"):
        side = command.add_argument(
            name, action=_AddSide, metavar="FILE", help="from export, or an executable"
        )
        side.required = False  # with nargs="?", no option could stand between the two
    command.add_argument(
        "--workload", action=_AddSide, help="compare this workload's baseline, in place of a FILE"
    )
    command.set_defaults(run=_diff, sides=[])
    merge = console.add_command(
        subcommands, "merge", "join several exports into one; needs no daemon"
    )
    merge.add_argument("files", nargs="+", metavar="FILE", help="from export")
    merge.add_argument(
        "--as-one",
        action="store_true",
        help="join all profiles, and all baselines, whatever their hashes or names",
    )
    merge.set_defaults(run=_merge)
    for each in (export, merge):
        each.add_argument(
            "-o", "--output", metavar="FILE", type=Path, required=True, help="the file to write"
        )


def _export(arguments: argparse.Namespace) -> None:
    target = {"all": True} if arguments.all else console.target(arguments)
    result = Client(arguments.root).ask(commands.EXPORT, **target)
    console.write_file(arguments.output, result["content"].encode())
    message = f"Exported {_counted(result['profiles'], result['baselines'])} to {arguments.output}"
    if result["left_out"]:
        message += f", and left out {result['left_out']} with no content hash"
    counts = {
        "profiles": result["profiles"],
        "baselines": result["baselines"],
        "left_out": result["left_out"],
    }
    console.show(arguments, counts, message)


def _import(arguments: argparse.Namespace) -> None:
    files = [os.path.realpath(name) for name in arguments.files]
    to = arguments.to and console.executable_path(arguments.to)
    result = Client(arguments.root).ask(
        commands.IMPORT, files=files, to=to, workload=arguments.workload
    )
    if not arguments.json and (result["profiles"] or not result["baselines"]):
        console.print_table(
            ["PATH", "OUTCOME"], ((r["path"], r["outcome"]) for r in result["profiles"])
        )
    if not arguments.json and result["baselines"]:
        console.print_table(
            ["WORKLOAD", "OUTCOME"], ((r["workload"], r["outcome"]) for r in result["baselines"])
        )
    console.show(arguments, result, result["message"])
    for row in result["baselines"]:
        if warning := row.get("warning"):
            print(printable(f"ebph-admin: warning: {row['workload']}: {warning}"), file=sys.stderr)


def _merge(arguments: argparse.Namespace) -> None:
    from ebph.store import bundle

    merged = bundle.merge_files(arguments.files, as_one=arguments.as_one)
    profiles, baselines = len(merged.profiles), len(merged.baselines)
    heading = bundle.heading(profiles, baselines)
    console.write_file(arguments.output, heading, *merged.profiles, *merged.baselines)
    parts = (
        [f"{merged.profiles_read} profiles into {profiles}"] if profiles or not baselines else []
    )
    parts += [f"{merged.baselines_read} baselines into {baselines}"] if baselines else []
    counts = {
        "read": merged.profiles_read,
        "profiles": profiles,
        "baselines_read": merged.baselines_read,
        "baselines": baselines,
    }
    console.show(arguments, counts, f"Merged {' and '.join(parts)}, in {arguments.output}")


def _diff(arguments: argparse.Namespace) -> None:
    from ebph.cli.diff import Source, print_differences

    if len(arguments.sides) != 2:
        hint = "Give two, each a FILE or --workload NAME."
        raise UsageError(f"diff compares two things, and was given {len(arguments.sides)}", hint)
    one, other = (Source(*side) for side in arguments.sides)
    print_differences(one, other, arguments.root, as_json=arguments.json)

"""Running one command on several targets. All are looked up before any is changed."""

import argparse
from typing import NamedTuple

from ebph import console
from ebph.cli.asking import change
from ebph.client import Client
from ebph.errors import EbphError, UsageError
from ebph.text import counted, listing, printable, shortened, valid_unicode
from ebph.wire import commands, replies
from ebph.wire.commands import Command

MAX_TARGETS = 1000
"""A command with more targets is refused, and changes nothing."""
_OPTIONS = "key", "tid", "workload"
_TYPED_WIDTH = 200


class Target(NamedTuple):
    """A profile or a baseline, as it was typed and as a request names it."""

    typed: str
    fields: dict[str, str]


def add_targets(parser: argparse.ArgumentParser, *, workload: bool = True) -> None:
    """Add the ways to name profiles and baselines. Each can be repeated, and they can be mixed.

    With `workload=False`, --workload is hidden but accepted, so that an error can explain it.
    """
    parser.add_argument(
        "paths", nargs="*", metavar="PATH", help="executables, or names on PATH or in ebph-ps"
    )
    for name in _OPTIONS:
        summary = f"{console.TARGET_HELP[name]}; may be repeated"
        is_shown = workload or name != "workload"
        parser.add_argument(
            f"--{name}",
            action="append",
            default=[],
            help=summary if is_shown else argparse.SUPPRESS,
        )


def targets_of(arguments: argparse.Namespace) -> list[Target]:
    """The targets of a command line: paths, then keys, threads and workloads."""
    targets = [Target(path, console.path_target(path)) for path in arguments.paths or ()]
    for name in _OPTIONS:
        targets += [Target(f"--{name} {it}", {name: it}) for it in getattr(arguments, name)]
    return targets


def change_each(arguments: argparse.Namespace, **fields: object) -> None:
    """Carry out a command on each of its targets. A refusal for one does not stop the others."""
    name, targets = arguments.command, targets_of(arguments)
    if len(targets) == 1:
        change(arguments, name, **fields, **targets[0].fields)
        return
    _check(arguments, targets)
    client, outcomes = Client(arguments.root), list[replies.TargetOutcome]()
    for target in _distinct(client, targets):
        outcomes.append(outcome := _attempt(client, name, target, fields))
        if not arguments.json:
            words = outcome["message"] if outcome["ok"] else f"Failed: {outcome['message']}"
            print(printable(words), flush=True)
    failed = [outcome["target"] for outcome in outcomes if not outcome["ok"]]
    total = counted(len(outcomes), "target")
    message = f"{name} was done for {len(outcomes) - len(failed):,} of {total}"
    if failed:
        message += f", and failed for {listing([shortened(it, _TYPED_WIDTH) for it in failed])}"
    if arguments.json:
        console.print_json(replies.ChangedSeveral(message=message, targets=outcomes))
    if failed:
        raise EbphError(message, "The output says why.")


def _check(arguments: argparse.Namespace, targets: list[Target]) -> None:
    if not targets:
        hint = f"Give a PATH, --key, --tid or --workload; see `ebph-admin {arguments.command} -h`."
        raise UsageError("a TARGET is required", hint)
    if len(targets) > MAX_TARGETS:
        raise UsageError(f"{len(targets):,} targets are too many", f"Give up to {MAX_TARGETS:,}.")
    if arguments.command == "sensitize" and arguments.workload:
        raise UsageError("sensitize takes profiles, and not a workload", "Nothing was changed.")


def _distinct(client: Client, targets: list[Target]) -> list[Target]:
    """The targets without duplicates. If any cannot be found, this raises EbphError."""
    found: dict[tuple[str, str], Target] = {}
    errors: list[tuple[Target, EbphError]] = []
    for target in targets:
        try:
            if (name := target.fields.get("workload")) is not None:
                baseline = client.baseline(name)  # two names can look alike once they are masked
                identity = "baseline", f"{baseline['created']} {baseline['name']}"
            else:
                identity = "profile", client.ask(commands.INSPECT, **target.fields)["key"]
            found.setdefault(identity, target)
        except EbphError as error:
            client.status()  # if the daemon itself is the trouble, this raises that instead
            errors.append((target, error))
    if errors:
        (_, first), *others = errors
        also = [shortened(target.typed, _TYPED_WIDTH) for target, _ in others]
        hint = first.hint + (f" Nor can {listing(also)} be used." if also else "")
        raise type(first)(f"nothing was changed, since {first.message}", hint)
    return list(found.values())


def _attempt(
    client: Client, name: str, target: Target, fields: dict[str, object]
) -> replies.TargetOutcome:
    typed = valid_unicode(target.typed)
    try:
        result = client.ask(Command[replies.Change](name), **fields, **target.fields)
    except EbphError as error:
        return {"target": typed, "ok": False, "message": str(error), "result": None}
    return {"target": typed, "ok": True, "message": result["message"], "result": result}

"""`ebph-admin doctor`: checks that the daemon can run here, without starting one."""

import argparse
import functools
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple, TypedDict

from ebph import console
from ebph.daemon.service.image import check_container
from ebph.daemon.service.options import Options, without_hanging
from ebph.errors import EbphError, UnfitError, reason
from ebph.host.root import HOST
from ebph.kernel import probes
from ebph.kernel.loader import host, offsets, toolchain
from ebph.paths import Paths
from ebph.text import printable

_LEAST_FREE_BYTES = 16 << 20
_CAN_LOAD = "architecture", "kernel", "privileges", "bcc", "libbpf", "BTF"
_LOADED = *_CAN_LOAD, "programs", "PID namespace"


class Check(NamedTuple):
    """One check. It is skipped unless every check named in `needs` has passed."""

    name: str
    attempt: Callable[[], object]
    needs: tuple[str, ...] = ()
    required: bool = True


class Outcome(TypedDict):
    """The result of one check, as `doctor --json` lists it."""

    name: str
    result: Literal["ok", "failed", "absent", "skipped"]
    problem: str | None
    remedy: str | None
    note: str | None


def check_directory(path: Path) -> None:
    """Raise UnfitError unless a folder is writable or can be created."""
    hint = "Make it a folder that root can write to, or choose another place with --root."
    nearest = next(each for each in (path, *path.parents) if os.path.lexists(each))
    try:
        space = os.statvfs(f"{nearest}/")
    except OSError as error:
        raise UnfitError(f"{nearest}: {reason(error)}", hint) from None
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise UnfitError(f"{nearest} is not writable", hint)
    if space.f_blocks and space.f_bfree * space.f_frsize < _LEAST_FREE_BYTES:
        raise UnfitError(f"{nearest} has less than 16 MiB free", "Make room there.")


def _checks(paths: Paths) -> Iterator[Check]:
    if HOST:
        yield Check("container", functools.partial(check_container, paths))
    yield Check("architecture", host.check_architecture)
    yield Check("kernel", host.check_kernel)
    yield Check("privileges", host.check_privileges)
    yield Check("PID namespace", host.check_pid_namespace)
    yield Check("lockdown", host.check_lockdown)
    yield Check("bcc", host.check_bcc)
    yield Check("libbpf", host.check_libbpf, ("bcc",))
    yield Check("BTF", offsets.kernel_offsets, ("architecture", "kernel", "bcc", "libbpf"))
    yield Check("programs", lambda: probes.check_programs(paths.cache), _CAN_LOAD)
    for name in probes.TRACEPOINTS:
        yield Check(name, functools.partial(probes.check_hook, name), _CAN_LOAD)
    yield Check("get_signal kretprobe", probes.check_kretprobe, _CAN_LOAD, required=False)
    yield Check("fexit", probes.check_fexit, _CAN_LOAD, required=False)
    yield Check("uprobes", lambda: probes.check_commands(paths.cache), _LOADED)
    yield Check("preemption", lambda: probes.describe_preemption(paths.cache), _LOADED)
    yield Check("BPF LSM", probes.check_lsm, _CAN_LOAD, required=False)
    read_settings = Options().sources(paths).read
    yield Check("settings", functools.partial(without_hanging, paths.settings, read_settings))
    folders = {"profile": paths.profiles, "log": paths.logs, "socket": paths.socket.parent}
    for name, folder in folders.items():
        check = functools.partial(check_directory, folder)
        attempt = functools.partial(without_hanging, folder, check)
        yield Check(f"{name} directory", attempt, ("privileges",))


def examine(paths: Paths) -> list[Outcome]:
    """The result of every check: ok, failed, absent (but not required) or skipped."""
    rows: list[Outcome] = []
    for check in _checks(paths):
        row = Outcome(name=check.name, result="ok", problem=None, remedy=None, note=None)
        unmet = [each["name"] for each in rows if each["name"] in check.needs and each["problem"]]
        try:
            if unmet:
                row |= {"result": "skipped", "problem": f"needs {unmet[0]}"}
            else:
                note = check.attempt()
                row["note"] = note if isinstance(note, str) else None
        except EbphError as error:
            remedy = error.hint.replace(toolchain.ASK_DOCTOR, toolchain.KERNEL_REMEDY)
            row["result"] = "failed" if check.required else "absent"
            row |= {"problem": error.message, "remedy": remedy}
        rows.append(row)
    return rows


def report(arguments: argparse.Namespace) -> int:
    """Print the results, and return the exit status."""
    rows = examine(Paths(arguments.root))
    fit = all(row["result"] != "failed" for row in rows)
    if arguments.json:
        console.print_json({"ok": fit, "checks": rows})
    else:
        for row in rows:
            words = filter(None, (row["name"], row["problem"], row["note"]))
            print(printable(f"{row['result']:8}{': '.join(words)}"))
            if row["remedy"]:
                print(f"{'':8}{printable(row['remedy'])}")
        print("\nebpH can run here." if fit else "\nebpH cannot run here yet.")
    return 0 if fit else 1

"""ebphd: the command line of the daemon."""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable

from ebph.console import add_command, add_daemon_commands, add_daemon_options, new_parser, show
from ebph.daemon.service import detach, image, pidfile
from ebph.daemon.service.options import Options, cgroup_folder
from ebph.errors import EbphError, UnfitError, UsageError, run_command
from ebph.host import systemd
from ebph.kernel.loader import host
from ebph.paths import Paths
from ebph.settings.fields import Settings
from ebph.settings.sources import parse_assignments
from ebph.text import printable

_UNSAVED = "the daemon has stopped, but could not save its last changes"


def build_parser() -> argparse.ArgumentParser:
    """The command line."""
    parser = new_parser("ebphd", "Learn each program's system-call habits, and report departures.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    add_daemon_options(add_command(commands, "run", "monitor, in the foreground"))
    add_command(
        commands, "compile", "compile the BPF programs now, so that the next start is quick"
    )
    add_daemon_commands(commands)
    return parser


def _given_options(arguments: argparse.Namespace) -> Options:
    overrides = parse_assignments(arguments.set)
    Settings().changed(overrides)
    config = arguments.config and os.path.abspath(arguments.config)
    cgroup = None if arguments.cgroup is None else cgroup_folder(arguments.cgroup)
    return Options(config, overrides, arguments.under, cgroup, systemd.is_service())


def _check(paths: Paths, options: Options) -> None:
    """Refuse a bad host or bad options before a daemon is stopped or a new one detaches."""
    image.check_container(paths)
    host.check_host()
    settings = options.check(paths)
    if not settings.sees_every_call and pidfile.running_pid(paths):
        from ebph.kernel import probes  # slow to import; a starting daemon runs this check itself

        probes.check_fexit()


def _run(paths: Paths, options: Options, on_ready: Callable[[], None]) -> None:
    from ebph.daemon.service import process  # slow to import, and not needed to stop a daemon

    process.run(paths, options, on_ready)


def _compile(paths: Paths) -> None:
    from ebph.kernel import program  # slow to import, like the daemon itself
    from ebph.kernel.loader.compiler import compile_source

    compile_source(program.source(), paths.cache)


def _ask_systemd(verb: str, paths: Paths, options: Options) -> int | None:
    if options != Options():
        hint = f"Put settings in {paths.settings}, and leave the options out."
        raise UsageError("systemd runs this daemon", hint)
    if subprocess.run(["systemctl", verb, "ebphd"], check=False).returncode:
        raise EbphError(f"systemd could not {verb} the daemon", "See `systemctl status ebphd`.")
    return pidfile.running_pid(paths)


def _start(paths: Paths, options: Options, *, restart: bool) -> int | None:
    old = Options.recall(paths) if restart else None
    running = restart and pidfile.running_pid(paths)
    if old and old.service and running:
        _check(paths, old)
        _compile(paths)
        return _ask_systemd("restart", paths, options)
    if options == Options() and not pidfile.running_pid(paths) and systemd.is_enabled(paths):
        _check(paths, options)
        return _ask_systemd("start", paths, options)
    options = options.over(old) if old else options
    _check(paths, options)
    if running:
        _compile(paths)
        if failure := detach.stop(paths)[1]:
            print(f"ebphd: {_UNSAVED}: {printable(failure)}", file=sys.stderr)
    try:
        return detach.start(lambda on_ready: _run(paths, options, on_ready))
    except EbphError as error:
        if running:
            error.hint = f"{error.hint} The old daemon has stopped, so nothing is watched.".lstrip()
        raise


def _dispatch(arguments: argparse.Namespace) -> int:
    paths = Paths(arguments.root)
    if arguments.command == "doctor":
        from ebph.daemon.service import doctor  # slow to import, like the daemon itself

        return doctor.report(arguments)
    if arguments.command == "stop":
        pid: int | None
        pid, failure = detach.stop(paths)
        if failure:
            raise EbphError(f"{_UNSAVED}: {failure}")
        show(arguments, {"monitoring": False, "pid": pid}, f"ebphd has stopped (PID {pid})")
    elif arguments.command == "compile":
        host.check_host()
        _compile(paths)
        show(arguments, {"cache": str(paths.cache)}, f"The BPF programs are in {paths.cache}")
    elif arguments.command == "run":
        options = _given_options(arguments)
        _check(paths, options)
        _run(paths, options, lambda: None)
    else:
        pid = _start(paths, _given_options(arguments), restart=arguments.command == "restart")
        show(arguments, {"monitoring": True, "pid": pid}, f"ebphd is monitoring (PID {pid})")
    return 0


def main() -> None:
    """Run ebphd."""
    arguments = build_parser().parse_args()
    if systemd.is_service():
        UnfitError.exit_status = systemd.EX_CONFIG
    detach.exit_now(run_command("ebphd", lambda: _dispatch(arguments)))


if __name__ == "__main__":
    main()

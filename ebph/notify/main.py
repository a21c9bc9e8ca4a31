"""ebph-notify: the command line."""

import argparse
from pathlib import Path

from ebph import console
from ebph.cli.asking import change
from ebph.errors import UnfitError
from ebph.host import systemd
from ebph.paths import Paths
from ebph.wire import commands


def build_parser() -> argparse.ArgumentParser:
    """The command line."""
    parser = console.new_parser("ebph-notify", "Send incidents by mail, by webhook or to a chat.")
    subcommands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    run = console.add_command(
        subcommands,
        "run",
        "send each incident to the receivers, in the foreground",
        "A change to the settings file takes effect within seconds.",
    )
    test = console.add_command(
        subcommands,
        "test",
        "send one message to each receiver, and explain any failure",
        "The heartbeat is called too, if the daemon is monitoring.",
    )
    test.add_argument("--report", action="store_true", help="send the weekly report instead")
    for command in (run, test):
        command.add_argument(
            "--config", metavar="FILE", help="read FILE, not /etc/ebpH/notify.toml"
        )
    console.add_command(
        subcommands,
        "forget",
        "have the daemon forget the receivers, and what they have yet to get",
        "Give this once ebph-notify is stopped for good, or health stays degraded.",
    )
    console.add_command(
        subcommands,
        "sendmail",
        "give the mail on standard input to sendmail",
        "This is for ebph-sendmail.socket.",
    )
    return parser


def _dispatch(arguments: argparse.Namespace) -> int:
    if arguments.command == "forget":
        change(arguments, commands.FORGET_RECEIVERS.name)
        return 0
    # Each command imports only what it needs, since `sendmail` is started for every mail.
    if arguments.command == "sendmail":
        from ebph.notify.transports import sendmail

        sendmail.serve()
        return 0
    from ebph.notify import service, trying

    paths = Paths(arguments.root)
    file = Path(arguments.config or paths.notify_settings).absolute()
    if arguments.command == "test":
        return trying.run(arguments, service.set_up(file, paths), paths)
    if systemd.is_service():
        UnfitError.exit_status = systemd.EX_CONFIG
    return service.run(file, paths)


def main() -> None:
    """Run ebph-notify."""
    console.run(build_parser(), _dispatch)

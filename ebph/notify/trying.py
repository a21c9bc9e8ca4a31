"""`ebph-notify test`: one message to each receiver, with no retry."""

import argparse
import contextlib
import time
from concurrent.futures import ThreadPoolExecutor
from typing import TypedDict

from ebph import console
from ebph.client import Client
from ebph.errors import EbphError
from ebph.notify import heartbeat, messages, weekly
from ebph.notify.service import Setup
from ebph.notify.transports import DeliveryError, Sender
from ebph.paths import Paths
from ebph.text import printable

_NOT_RUNNING = "To have incidents sent: systemctl enable --now ebphd ebph-notify"


class _Outcome(TypedDict):
    receiver: str
    line: int
    ok: bool
    message: str


def _try(sender: Sender, message: messages.Message | None) -> _Outcome:
    name, line = sender.receiver.name, sender.receiver.line
    try:
        sender.send(message)
    except DeliveryError as failure:
        return _Outcome(receiver=name, line=line, ok=False, message=str(failure))
    return _Outcome(receiver=name, line=line, ok=True, message=f"{name} took the test")


def _is_running(client: Client) -> bool:
    with contextlib.suppress(EbphError):
        return client.status()["notifications"]["running"]
    return False


def run(arguments: argparse.Namespace, setup: Setup, paths: Paths) -> int:
    """Print what became of each message, and return 1 if any failed."""
    client, notes = Client(paths.root, timeout=heartbeat.STATUS_SECONDS), []
    host, tries = setup.settings.host, dict[Sender, messages.Message | None]()
    report = weekly.report(host, paths, time.time()) if arguments.report else None
    for sender in setup.senders:
        tries[sender] = report or messages.test(host, sender.receiver.severity)
    if setup.heartbeat and (cause := heartbeat.why_not_monitoring(client)):
        notes.append(f"The heartbeat was not called: {cause}.")
    elif setup.heartbeat:
        tries[setup.heartbeat] = None
    with ThreadPoolExecutor(len(tries) or 1) as pool:
        outcomes = list(pool.map(_try, tries, tries.values()))
    is_ok = all(it["ok"] for it in outcomes)
    notes += [_NOT_RUNNING] if is_ok and not _is_running(client) else []
    if arguments.json:
        console.print_json({"receivers": outcomes, "notes": notes})
    else:
        lines = [
            f"{'ok    ' if it['ok'] else 'FAILED'}  line {it['line']}: {it['message']}"
            for it in outcomes
        ]
        print("\n".join(map(printable, [*lines, *notes])))
    return 0 if is_ok else 1

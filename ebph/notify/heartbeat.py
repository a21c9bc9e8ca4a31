"""Whether the daemon is monitoring: the heartbeat while it is, and a message when it is not."""

import time
from collections.abc import Sequence

from ebph.client import Client
from ebph.errors import EbphError
from ebph.notify import messages
from ebph.notify.courier import Courier
from ebph.notify.problems import Problems
from ebph.notify.settings import NotifySettings
from ebph.notify.transports import DeliveryError, Sender

MISSED_BEATS = 5
"""Receivers are told after this many in a row. An upgrade or a boot takes fewer."""
STATUS_SECONDS = 30
"""A daemon that takes longer to answer counts as hung."""


def why_not_monitoring(client: Client) -> str | None:
    """Ask the daemon now. Its answer shows that it has just read the kernel's events."""
    try:
        return None if client.status()["monitoring"] else "monitoring is off"
    except EbphError as error:
        return error.message


def run(
    settings: NotifySettings,
    client: Client,
    heartbeat: Sender | None,
    couriers: Sequence[Courier],
    problems: Problems,
) -> None:
    """Ask the daemon at each interval, for ever."""
    missed, since = 0, 0.0
    while True:
        began, notice = time.monotonic(), None
        if cause := why_not_monitoring(client):
            missed, since = missed + 1, since if missed else time.time()
            if missed == MISSED_BEATS + 1:
                notice = messages.not_monitoring(settings.host, since, cause)
        else:
            if missed > MISSED_BEATS:
                notice = messages.monitoring_again(settings.host, since, time.time())
            missed = 0
        if notice:
            for courier in couriers:
                courier.tell(notice)
        if heartbeat and not cause:
            _beat(heartbeat, problems)
        time.sleep(max(began + settings.heartbeat_interval - time.monotonic(), 0))


def _beat(heartbeat: Sender, problems: Problems) -> None:
    try:
        with problems.watching(heartbeat.receiver):
            heartbeat.send(None)
    except DeliveryError as failure:
        problems.note_failure(heartbeat.receiver, failure)
    else:
        problems.note_success(heartbeat.receiver)

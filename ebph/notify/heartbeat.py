"""Whether the daemon is monitoring: the heartbeat while it is, and a message when it is not."""

import contextlib
import time
from collections.abc import Sequence

from ebph.client import Client
from ebph.errors import EbphError
from ebph.notify import messages
from ebph.notify.courier import Courier
from ebph.notify.problems import Problems
from ebph.notify.settings import NotifySettings
from ebph.notify.transports import DeliveryError, Sender
from ebph.paths import Paths

MISSED_BEATS = 5
"""Receivers are told after this many intervals. An upgrade or a boot takes fewer."""
STATUS_SECONDS = 30
"""A daemon that takes longer to answer counts as hung, as does one that takes MISSED_BEATS."""


def why_not_monitoring(client: Client) -> str | None:
    """Ask the daemon now. Its answer shows that it has just read the kernel's events."""
    try:
        return None if client.status()["monitoring"] else "monitoring is off"
    except EbphError as error:
        return error.message


def run(
    settings: NotifySettings,
    paths: Paths,
    heartbeat: Sender | None,
    couriers: Sequence[Courier],
    problems: Problems,
) -> None:
    """Ask the daemon at each interval, for ever."""
    patience = MISSED_BEATS * settings.heartbeat_interval
    client = Client(paths.root, timeout=min(patience, STATUS_SECONDS))
    silent_since: float | None = None
    told_since: float | None = None
    while True:
        began, notice = time.monotonic(), None
        if cause := why_not_monitoring(client):
            silent_since = silent_since or began
            if not told_since and (silence := time.monotonic() - silent_since) >= patience:
                told_since = time.time() - silence
                notice = messages.not_monitoring(settings.host, told_since, cause)
        else:
            if told_since:
                notice = messages.monitoring_again(settings.host, told_since, time.time())
            silent_since = told_since = None
        if notice:
            for courier in couriers:
                courier.tell(notice)
        if heartbeat and not cause:
            with contextlib.suppress(DeliveryError), problems.watching(heartbeat.receiver):
                heartbeat.send(None)
        time.sleep(max(began + settings.heartbeat_interval - time.monotonic(), 0))

"""Chat and paging services, through Apprise.

Apprise says only whether a message was sent. To explain a failure and to honour Retry-After, this
module also watches the requests that it makes, and its log.
"""

import contextlib
import logging
import ssl
import threading
import warnings
from typing import Any

import apprise
import requests.adapters
from apprise.conversion import convert_between

from ebph.errors import EbphError
from ebph.model.incident import Severity
from ebph.notify import rendering
from ebph.notify.messages import Message
from ebph.notify.settings import Receiver
from ebph.notify.transports.failures import DeliveryError, explained, of_http_status

_TYPES: dict[Severity | None, str] = {
    None: apprise.NotifyType.INFO,
    "low": apprise.NotifyType.INFO,
    "medium": apprise.NotifyType.WARNING,
    "high": apprise.NotifyType.FAILURE,
}
_TITLE_MARKUP = 16
"""Room for what Apprise puts around a title, where a service has that in the body."""


class _Observed(threading.local):
    """What went wrong in this thread's call of Apprise."""

    failure: DeliveryError | None = None
    warning = ""


_observed = _Observed()
_send_request = requests.adapters.HTTPAdapter.send


def _observed_request(*arguments: Any, **options: Any) -> Any:
    try:
        answer = _send_request(*arguments, **options)
    except Exception as error:
        _observed.failure = explained(error)
        raise
    if answer.status_code >= 400:
        _observed.failure = of_http_status(answer.status_code, answer.headers.get("Retry-After"))
    return answer


def _observed_log(record: logging.LogRecord) -> bool:
    _observed.warning = _observed.warning or record.getMessage()
    return False


setattr(requests.adapters.HTTPAdapter, "send", _observed_request)  # noqa: B010
logging.getLogger("apprise").addFilter(_observed_log)
warnings.simplefilter("ignore")  # those of urllib3 name the host
# Apprise's mailtos:// gives smtplib no context, and smtplib's own accepts any certificate.
setattr(ssl, "_create_stdlib_context", ssl.create_default_context)  # noqa: B010


class Service:
    """One URL of Apprise."""

    def __init__(self, receiver: Receiver) -> None:
        asset = apprise.AppriseAsset(app_id="ebpH", app_desc="ebpH", async_mode=False)
        if not (service := apprise.Apprise.instantiate(receiver.url, asset=asset)):
            hint = "`apprise --details` lists its services, and the form of each one's URL."
            raise EbphError("Apprise does not know this url, or finds it incomplete", hint)
        service.request_rate_per_sec = 0  # or it sleeps for seconds, even before a `high`
        self._service = service

    def send(self, message: Message) -> None:
        """Send a message, cut to what the service takes."""
        most = min(self._service.body_maxlen, rendering.CHAT_CHARACTERS)
        if self._service.title_maxlen <= 0:
            most -= len(message.title) + _TITLE_MARKUP
        _observed.failure, _observed.warning = None, ""
        text, own_format = apprise.NotifyFormat.TEXT, self._service.notify_format
        body, is_sent = convert_between(text, own_format, rendering.for_chat(message, most)), False
        # Not through the class Apprise, which from version 2 on sends from threads of its own.
        with contextlib.suppress(Exception):  # as that class does
            is_sent = self._service.notify(
                body, message.title, notify_type=_TYPES[message.severity], body_format=text
            )
        if not is_sent:
            hint = "Check its url against `apprise --details`, and the certificate of its server."
            raise _observed.failure or DeliveryError(
                "Apprise failed", hint, quote=_observed.warning, may_have_arrived=True
            )

"""Webhooks and the heartbeat, over HTTP or HTTPS."""

import base64
import string
import urllib.request
from urllib.parse import quote, unquote, urlsplit

from ebph import __version__
from ebph.notify.formats import FORMATS
from ebph.notify.messages import Message
from ebph.notify.settings import Receiver
from ebph.notify.transports import tls
from ebph.notify.transports.failures import TIMEOUT_SECONDS, of_http_status
from ebph.wire import protocol


class Webhook:
    """One URL. No redirect is followed: it would drop the body, and give the token to another."""

    def __init__(self, receiver: Receiver) -> None:
        self._receiver = receiver
        parts = urlsplit(receiver.url)
        user, _, host = parts.netloc.rpartition("@")
        path, query = (quote(it, string.punctuation) for it in (parts.path, parts.query))
        self._url = parts._replace(netloc=host, path=path, query=query).geturl()
        self._is_secure = parts.scheme == "https"
        self._headers = {"User-Agent": f"ebpH/{__version__}"}
        if user:
            login = unquote(user if ":" in user else f"{user}:").encode()
            self._headers["Authorization"] = f"Basic {base64.b64encode(login).decode()}"
        if self._is_secure:
            tls.context_for(receiver)

    def post(self, message: Message) -> None:
        """Send a message in the receiver's format."""
        body = protocol.encode(FORMATS[self._receiver.format](message))
        self._request(body, {"Content-Type": "application/json", "Idempotency-Key": message.id})

    def call(self) -> None:
        """GET the URL."""
        self._request(None, {})

    def _request(self, body: bytes | None, headers: dict[str, str]) -> None:
        opener = urllib.request.OpenerDirector()
        opener.add_handler(urllib.request.ProxyHandler())
        opener.add_handler(urllib.request.HTTPHandler())
        if self._is_secure:
            opener.add_handler(urllib.request.HTTPSHandler(context=tls.context_for(self._receiver)))
        headers = {**self._headers, **headers, **self._receiver.headers}
        request = urllib.request.Request(self._url, body, headers)
        with opener.open(request, timeout=TIMEOUT_SECONDS) as answer:
            if not 200 <= answer.status < 300:
                raise of_http_status(answer.status, answer.headers["Retry-After"])

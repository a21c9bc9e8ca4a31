"""The ways to send a message: by webhook, by mail, and through Apprise."""

from collections.abc import Callable

from ebph.errors import EbphError, UsageError
from ebph.notify import urls
from ebph.notify.messages import Message
from ebph.notify.settings import Receiver
from ebph.notify.transports import mail, web
from ebph.notify.transports.failures import DeliveryError, explained
from ebph.paths import Paths
from ebph.text import shortened

__all__ = ["DeliveryError", "Sender"]

_CAUSE_CHARACTERS = 300


class Sender:
    """Sends to one receiver. Each failure is a DeliveryError that has no secret in it."""

    def __init__(self, receiver: Receiver, paths: Paths) -> None:
        """Prepare without using the network. Raises UsageError if the settings cannot work."""
        self.receiver = receiver
        try:
            self._send = _transport(receiver, paths)
        except EbphError as error:
            raise UsageError(f"line {receiver.line}: {error.message}", error.hint) from None

    def send(self, message: Message | None) -> None:
        """Deliver a message. With None, only call the URL, as for a heartbeat."""
        receiver = self.receiver
        try:
            if message:
                self._send(message)
            else:
                web.Webhook(receiver).call()
        except Exception as error:  # a library's message may have the URL in it
            failure = explained(error)
            secrets = receiver.url, receiver.smtp or "", *receiver.headers.values()
            if quote := " ".join(urls.without_secrets(failure.quote, secrets).split()):
                failure.message += f": {shortened(quote, _CAUSE_CHARACTERS).rstrip('.')}"
            failure.message = f"cannot send to {receiver.name}: {failure.message}"
            raise failure from None


def _transport(receiver: Receiver, paths: Paths) -> Callable[[Message], None]:
    match urls.transport_of(receiver.url):
        case "webhook":
            return web.Webhook(receiver).post
        case "mail":
            return mail.Mailer(receiver, paths).send
    try:
        from ebph.notify.transports.services import Service  # Apprise is large, and optional
    except ModuleNotFoundError:
        raise EbphError("this url needs Apprise", "Run `apt install apprise`.") from None
    return Service(receiver).send

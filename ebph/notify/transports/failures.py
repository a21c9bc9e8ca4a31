"""Why a delivery failed, in words that say what to do, and what that means for the next try."""

import datetime
import email.utils
import http.client
import socket
import ssl
import time
import urllib.error
from collections.abc import Iterator

from ebph.errors import EbphError, reason

TIMEOUT_SECONDS = 20
"""The longest wait for each answer of a receiver."""
MAX_RETRY_AFTER = 3600
_HTTP_HINTS = {
    **dict.fromkeys((401, 403), "Check the token, in its url or its headers."),
    **dict.fromkeys((404, 405, 410), "Check its url."),
    **dict.fromkeys((400, 415, 422), "Check its format. A chat service needs its URL of Apprise."),
    **dict.fromkeys(range(300, 400), "Redirects are not followed: give the final URL."),
    429: "It has had too many messages.",
}
REFUSED, MAYBE_REFUSED = 2, 6
"""After how many such failures in a row it may be the content that a receiver cannot take."""
_REFUSALS = dict.fromkeys((400, 403, 406, 413, 415, 422), REFUSED) | {500: MAYBE_REFUSED}
"""The statuses with which a filter, a limit or a bug may refuse one message and not the next."""


class DeliveryError(EbphError):
    """A message did not reach its receiver."""

    def __init__(
        self,
        message: str,
        hint: str = "",
        *,
        quote: str = "",
        retry_after: float = 0,
        bare_after: int | None = None,
        may_have_arrived: bool = False,
    ) -> None:
        """`quote` is a server's or a library's own words. `bare_after` is as REFUSED."""
        super().__init__(message, hint)
        self.quote = quote
        self.retry_after = retry_after
        self.bare_after = bare_after
        self.may_have_arrived = may_have_arrived


def seconds_to_wait(retry_after: str) -> float:
    """The wait that a Retry-After header asks for: a number of seconds, or a date."""
    try:
        seconds = float(retry_after)
    except ValueError:
        try:
            when = email.utils.parsedate_to_datetime(retry_after)
            seconds = when.replace(tzinfo=when.tzinfo or datetime.UTC).timestamp() - time.time()
        except (ValueError, OverflowError):
            return 0
    return min(seconds, MAX_RETRY_AFTER) if seconds > 0 else 0


def of_http_status(status: int, retry_after: str | None) -> DeliveryError:
    """The failure for an answer other than 2xx. Its body may repeat the URL, so is never shown."""
    return DeliveryError(
        f"it answered {status} {http.client.responses.get(status, '')}".rstrip(),
        _HTTP_HINTS.get(status, "See its own log."),
        retry_after=seconds_to_wait(retry_after or ""),
        bare_after=None if retry_after else _REFUSALS.get(status),
        may_have_arrived=status in (502, 504),  # from a proxy in front of it
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """An exception, and those that led to it."""
    while error:
        yield error
        is_wrapped = isinstance(error, urllib.error.URLError) and isinstance(error.reason, OSError)
        error = error.args[0] if is_wrapped else error.__cause__ or error.__context__


def explained(error: Exception) -> DeliveryError:
    """Any exception of a transport as a DeliveryError."""
    check_address = "Check its host and port, and the firewall."
    for cause in _causes(error):
        match cause:
            case DeliveryError():
                return cause
            case ssl.SSLCertVerificationError():
                hint = (
                    "Check its host's name. Add a private authority with update-ca-certificates, "
                    "or for a webhook or smtp as ca_file."
                )
                quote = cause.verify_message
                return DeliveryError("its certificate is not trusted", hint, quote=quote)
            case ssl.SSLError():
                hint = "Check that its port speaks TLS, and whether it needs a cert_file."
                return DeliveryError("TLS failed", hint, quote=getattr(cause, "reason", "") or "")
            case socket.gaierror():
                hint = "Check its spelling, and this host's DNS."
                return DeliveryError(f"its host was not found ({reason(cause)})", hint)
            case TimeoutError():
                message = "it did not answer in time"
                return DeliveryError(message, check_address, may_have_arrived=True)
            case ConnectionResetError() | BrokenPipeError():
                message = "it hung up without an answer"
                return DeliveryError(
                    message, check_address, bare_after=MAYBE_REFUSED, may_have_arrived=True
                )
            case OSError() if cause.errno and cause.strerror:
                return DeliveryError(cause.strerror.lower(), check_address)
    message = f"it failed with {type(error).__name__}"
    hint = "Check that its port speaks the protocol of its URL."
    return DeliveryError(message, hint, bare_after=MAYBE_REFUSED, may_have_arrived=True)

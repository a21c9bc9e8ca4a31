"""Mail, through an SMTP server or the local sendmail."""

import base64
import contextlib
import email.policy
import email.utils
import smtplib
import socket
from email.message import EmailMessage
from urllib.parse import unquote, urlsplit

from ebph.notify import rendering, urls
from ebph.notify.messages import Message
from ebph.notify.settings import Receiver
from ebph.notify.transports import sendmail, tls
from ebph.notify.transports.failures import REFUSED, TIMEOUT_SECONDS, DeliveryError
from ebph.paths import Paths

_SEVEN_BIT = email.policy.default.clone(cte_type="7bit")
_LOOPBACK = "localhost", "127.0.0.1", "::1"


def _answer(what: str, hint: str, code: int, text: bytes | str) -> DeliveryError:
    quote = text.decode(errors="replace") if isinstance(text, bytes) else text
    hint = "It says that this is temporary." if 400 <= code < 500 else hint
    return DeliveryError(f"the mail server refused {what} with {code}", hint, quote=quote)


def _log_in(connection: smtplib.SMTP, user: str, password: str) -> None:
    if (login := f"\0{user}\0{password}").isascii():
        connection.login(user, password)
        return
    # smtplib takes only ASCII, though RFC 4616 has UTF-8.
    code, text = connection.docmd("AUTH", f"PLAIN {base64.b64encode(login.encode()).decode()}")
    if code != 235:
        raise smtplib.SMTPAuthenticationError(code, text)


class Mailer:
    """One address."""

    def __init__(self, receiver: Receiver, paths: Paths) -> None:
        self._receiver = receiver
        self._paths = paths
        [self._to] = urls.addresses(receiver.url)
        self._server = urlsplit(receiver.smtp or "")
        self._user = unquote(self._server.username or "")
        is_address = "@" in self._user and urls.is_address(self._user)
        own = self._user if is_address else f"ebph@{socket.gethostname()}"
        name, address = email.utils.parseaddr(receiver.sender or "")
        self._from_name, self._from = name or "ebpH", address or (own if receiver.smtp else "root")
        if receiver.smtp:
            tls.context_for(receiver)

    def send(self, message: Message) -> None:
        """Send a message as plain text."""
        mail = EmailMessage(_SEVEN_BIT)
        mail["From"] = email.utils.formataddr((self._from_name, self._from))
        mail["To"] = self._to
        mail["Subject"] = rendering.subject(message)
        mail["Date"] = email.utils.formatdate(localtime=True)
        mail["Message-ID"] = f"<{message.id}@{socket.gethostname()}>"
        mail["Auto-Submitted"] = "auto-generated"
        mail.set_content(rendering.for_mail(message))
        if not self._receiver.smtp:
            sendmail.send(bytes(mail), self._paths)
            return
        try:
            self._by_smtp(mail)
        except smtplib.SMTPRecipientsRefused as error:
            hint = "Check the address, and whether the server needs a user and a password."
            raise _answer("the address", hint, *next(iter(error.recipients.values()))) from None
        except smtplib.SMTPResponseException as error:
            raise _of_refusal(error) from None

    def _by_smtp(self, mail: EmailMessage) -> None:
        scheme, host = self._server.scheme, self._server.hostname or ""
        if scheme == "smtp" and host in _LOOPBACK and not (self._user or self._receiver.ca_file):
            scheme = "smtp+plain"  # a local server's certificate is rarely valid, and not needed
        port, own_name = self._server.port or urls.SMTP_PORTS[scheme], socket.gethostname()
        if scheme == "smtps":
            context = tls.context_for(self._receiver)
            connection: smtplib.SMTP = smtplib.SMTP_SSL(
                host, port, own_name, timeout=TIMEOUT_SECONDS, context=context
            )
        else:
            connection = smtplib.SMTP(host, port, own_name, TIMEOUT_SECONDS)
        with contextlib.closing(connection):
            connection.ehlo_or_helo_if_needed()
            if scheme == "smtp":
                if not connection.has_extn("starttls"):
                    hint = "Check its port. To send in the clear, write smtp+plain://."
                    raise DeliveryError("the mail server does not offer STARTTLS", hint)
                connection.starttls(context=tls.context_for(self._receiver))
                connection.ehlo()
            if self._user:
                if not connection.has_extn("auth"):
                    hint = "Check its port, or leave out the user."
                    raise DeliveryError("the mail server takes no password", hint)
                _log_in(connection, self._user, unquote(self._server.password or ""))
            connection.send_message(mail, self._from, [self._to])
            with contextlib.suppress(OSError):  # the server has the mail
                connection.quit()


def _of_refusal(error: smtplib.SMTPResponseException) -> DeliveryError:
    answer = error.smtp_code, error.smtp_error
    match error:
        case smtplib.SMTPAuthenticationError():  # its text may repeat the password, in base64
            hint = "Check the user and the password. Write / ? # and % in them as %2F and so on."
            return _answer("the login", hint, error.smtp_code, "")
        case smtplib.SMTPSenderRefused():
            return _answer("the sender", "Set from, or give a user and a password.", *answer)
        case smtplib.SMTPDataError():
            failure = _answer("the mail", "See its own log.", *answer)
            failure.bare_after = REFUSED if error.smtp_code >= 500 else None
            return failure
    return _answer("the connection", "Check its port.", *answer)

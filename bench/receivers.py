"""Real receivers of notifications on loopback: an HTTPS server, and an SMTP server."""

import email
import email.policy
import http.server
import json
import socketserver
import ssl
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Self, cast

import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from bench.rig import free_port

Answer = tuple[int, dict[str, str]]
"""An HTTP status and its headers."""


class Received(NamedTuple):
    """One request or mail, whether or not it was accepted."""

    time: float
    path: str
    headers: dict[str, str]
    body: Any


class Authority:
    """A certificate authority, with a certificate for the servers and one for a client."""

    def __init__(self, folder: Path) -> None:
        self._authority = trustme.CA()
        self.ca_file, self.cert_file = folder / "ca.pem", folder / "client.pem"
        self._authority.cert_pem.write_to_path(str(self.ca_file))
        client = self._authority.issue_cert("client.example")
        client.private_key_and_cert_chain_pem.write_to_path(str(self.cert_file))

    def server_context(self) -> ssl.SSLContext:
        """For a server on 127.0.0.1."""
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self._authority.issue_cert("127.0.0.1").configure_cert(context)
        self._authority.configure_trust(context)
        return context


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def handle_error(self, *_: object) -> None:
        """Clients fail on purpose."""


class WebServer:
    """Serves while it is entered, always on the same port. With no context, it speaks HTTP."""

    def __init__(self, context: ssl.SSLContext | None) -> None:
        self._context = context
        self.port = free_port()
        self.url = f"http{'s' if context else ''}://127.0.0.1:{self.port}"
        self.answer: Callable[[Received], Answer] = lambda _: (200, {})
        self.tried: list[Received] = []
        self.received: list[Received] = []

    def __enter__(self) -> Self:
        own = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def setup(self) -> None:
                if own._context:
                    self.request = own._context.wrap_socket(self.request, server_side=True)
                super().setup()

            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                got = Received(time.time(), self.path, dict(self.headers), json.loads(body or "0"))
                own.tried.append(got)
                status, headers = own.answer(got)
                if status < 300:
                    own.received.append(got)
                self.send_response_only(status)
                for name, value in (headers | {"Content-Length": str(len(self.path))}).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(self.path.encode())  # as the error pages of many servers do

            def do_GET(self) -> None:
                self.do_POST()

        self._server = _Server(("127.0.0.1", self.port), Handler)
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()


class MailServer:
    """Serves while it is entered. With a context it demands TLS, and the password `s3cret/pw`."""

    def __init__(self, context: ssl.SSLContext | None, *, implicit_tls: bool = False) -> None:
        self.port = free_port()
        login = "ebph%40example.com:s3cret%2Fpw@" if context else ""
        self.url = f"smtp{'s' * implicit_tls}://{login}127.0.0.1:{self.port}"
        self.received: list[Received] = []
        self._options: dict[str, Any] = {}
        if context and implicit_tls:
            self._options = {"ssl_context": context, "auth_require_tls": False}
        elif context:
            self._options = {"tls_context": context, "require_starttls": True}
            self._options["auth_required"] = True

    def __enter__(self) -> Self:
        def authenticate(*arguments: Any) -> AuthResult:
            return AuthResult(success=arguments[-1].password == b"s3cret/pw", handled=False)

        options: dict[str, Any] = {"server_hostname": "mail.example", "authenticator": authenticate}
        controller = Controller(self, "127.0.0.1", self.port, **options | self._options)
        self._controller = cast(Any, controller)
        self._controller.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._controller.stop()

    async def handle_RCPT(self, _: Any, __: Any, envelope: Any, address: str, ___: Any) -> str:
        """Take any address but `nobody`."""
        if address.startswith("nobody@"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, _: Any, __: Any, envelope: Any) -> str:
        """Keep a mail. Its recipients stand in place of a path."""
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        to, text = ",".join(envelope.rcpt_tos), mail.get_body(("plain",))
        self.received.append(Received(time.time(), to, dict(mail), text and text.get_content()))
        return "250 OK"

"""HTTP on loopback: a client, and a backend for services to depend on."""

import http.client
import socketserver
import threading
import urllib.request
from contextlib import ExitStack

from bench.services.decoys import service_port


class Browser:
    """A client of one server. It keeps cookies, and uses no proxy."""

    def __init__(self, port: int) -> None:
        self.url = f"http://127.0.0.1:{port}"
        handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
        self._opener = urllib.request.build_opener(*handlers)

    def fetch(self, path: str, body: bytes | None = None, content_type: str = "") -> bytes:
        """The answer to a GET, or to a POST if there is a body."""
        headers = {"Content-Type": content_type} if content_type else {}
        try:
            request = urllib.request.Request(f"{self.url}/{path}", body, headers)
            with self._opener.open(request, timeout=60) as answer:
                return bytes(answer.read())
        except (OSError, http.client.HTTPException) as error:
            raise RuntimeError(f"{self.url}/{path} failed: {error}") from None


class _Acknowledge(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        while self.rfile.readline().strip():
            pass
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nok")


def start_backend(stack: ExitStack) -> int:
    """The port of a server that answers every GET until `stack` closes."""
    port = service_port()
    server = stack.enter_context(socketserver.TCPServer(("127.0.0.1", port), _Acknowledge))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    stack.callback(server.shutdown)
    return port

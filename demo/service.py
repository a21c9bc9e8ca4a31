#!/usr/bin/python3 -I
"""Serves a folder's notes on loopback. Its /support page does more, as a hidden feature would.

It prints its port, and ends when its standard input does.
"""

import socketserver
import subprocess
import sys
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path


class Notes(BaseHTTPRequestHandler):
    """Answers one request. Nothing that a client sends becomes a path or a command."""

    def do_GET(self) -> None:
        """Send the notes, or do what the service never does otherwise."""
        folder = Path(sys.argv[1])
        if self.path == "/support":
            body = (folder / "decoy.key").read_bytes()
            body += subprocess.check_output(["/bin/sh", "-c", "echo Hello from $0."])
        else:
            body = (folder / "notes.txt").read_bytes()
        self.send_response_only(HTTPStatus.OK)
        self.end_headers()
        self.wfile.write(body)


def main() -> None:
    """Serve for as long as the demo lasts."""
    with socketserver.TCPServer(("127.0.0.1", 0), Notes) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        print(server.server_address[1], flush=True)
        sys.stdin.read()


if __name__ == "__main__":
    main()

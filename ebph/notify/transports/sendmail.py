"""The local sendmail.

Most sendmails change their user or group, which ebph-notify's unit forbids. So under systemd a mail
goes to a socket, for which systemd starts `ebph-notify sendmail` outside that unit.
"""

import os
import shutil
import socket
import subprocess
import sys
import tempfile

import ujson

from ebph.errors import reason
from ebph.notify.transports.failures import MAYBE_REFUSED, TIMEOUT_SECONDS, DeliveryError
from ebph.paths import Paths

_LOG_HINT = "See `journalctl -u 'ebph-sendmail*'` and the mail system's log."
_MOST_OUTPUT = 4096


def _run(mail: bytes) -> None:
    program = shutil.which("sendmail", path=f"{os.environ.get('PATH', os.defpath)}:/usr/sbin")
    if not program:
        hint = 'Install a mail system such as postfix, or set smtp = "smtp://...".'
        raise DeliveryError("this host has no sendmail", hint)
    # Not a pipe, which a child that delivers in the background would keep open.
    with tempfile.TemporaryFile() as output:
        try:
            status = subprocess.run(
                [program, "-t", "-i"],
                input=mail,
                stdout=output,
                stderr=output,
                timeout=TIMEOUT_SECONDS,
                check=False,
            ).returncode
        except subprocess.TimeoutExpired:
            raise DeliveryError("sendmail hangs", _LOG_HINT, may_have_arrived=True) from None
        except OSError as error:
            raise DeliveryError(f"cannot run {program}: {reason(error)}") from None
        output.seek(0)
        quote = output.read(_MOST_OUTPUT).decode(errors="replace")
    if status:
        raise DeliveryError(
            f"sendmail exited with {status}", _LOG_HINT, quote=quote, bare_after=MAYBE_REFUSED
        )


def send(mail: bytes, paths: Paths) -> None:
    """Give a mail to sendmail, through the socket if systemd listens on it."""
    with socket.socket(socket.AF_UNIX) as helper:
        helper.settimeout(2 * TIMEOUT_SECONDS)
        try:
            helper.connect(str(paths.sendmail_socket))
        except OSError:
            _run(mail)
            return
        helper.sendall(mail)
        helper.shutdown(socket.SHUT_WR)
        with helper.makefile("rb") as stream:
            answer = stream.readline()
    if not answer:
        raise DeliveryError("ebph-sendmail@.service failed", _LOG_HINT, may_have_arrived=True)
    if failure := ujson.loads(answer):
        raise DeliveryError(**failure)


def serve() -> None:
    """Give the mail on standard input to sendmail, and print the failure as JSON, or null."""
    try:
        _run(sys.stdin.buffer.read())
    except DeliveryError as failure:
        print(ujson.dumps(vars(failure)))
    else:
        print("null")

"""The TLS settings of a receiver. Certificates are always checked."""

import functools
import os
import ssl
from pathlib import Path

from ebph.errors import reason
from ebph.notify.settings import Receiver
from ebph.notify.transports.failures import DeliveryError
from ebph.wire.notifications import MAX_RECEIVERS


def _changed_at(path: Path | str | None) -> int | None:
    return os.stat(path).st_ctime_ns if path and os.path.exists(path) else None


def context_for(receiver: Receiver) -> ssl.SSLContext:
    """The system's authorities and the receiver's own, with its client certificate, if any.

    Loading them takes longer than a delivery, so it is done again only when a file has changed.
    """
    files = receiver.ca_file, receiver.cert_file, ssl.get_default_verify_paths().cafile
    return _context(receiver.ca_file, receiver.cert_file, tuple(map(_changed_at, files)))


@functools.lru_cache(MAX_RECEIVERS + 1)
def _context(ca_file: Path | None, cert_file: Path | None, _versions: object) -> ssl.SSLContext:
    context, path = ssl.create_default_context(), None
    try:
        if path := ca_file:
            context.load_verify_locations(path)
        if path := cert_file:
            context.load_cert_chain(path, password=lambda: b"")
    except OSError as error:
        cause = "it is not valid" if isinstance(error, ssl.SSLError) else reason(error)
        hint = "Give a PEM file. A cert_file has the certificate and its key, with no password."
        raise DeliveryError(f"cannot use {path}: {cause}", hint) from None
    return context

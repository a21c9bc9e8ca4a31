"""The TLS settings of a receiver. Certificates are always checked."""

import ssl

from ebph.errors import reason
from ebph.notify.settings import Receiver
from ebph.notify.transports.failures import DeliveryError


def context_for(receiver: Receiver) -> ssl.SSLContext:
    """The system's authorities and the receiver's own, with its client certificate, if any.

    Each delivery makes its own, so that a renewed certificate needs no restart.
    """
    context, path = ssl.create_default_context(), None
    try:
        if path := receiver.ca_file:
            context.load_verify_locations(path)
        if path := receiver.cert_file:
            context.load_cert_chain(path, password=lambda: b"")
    except OSError as error:
        cause = "it is not valid" if isinstance(error, ssl.SSLError) else reason(error)
        hint = "Give a PEM file. A cert_file has the certificate and its key, with no password."
        raise DeliveryError(f"cannot use {path}: {cause}", hint) from None
    return context

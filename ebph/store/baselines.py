"""The file that a baseline is exported as."""

import re

from ebph.decoding import InvalidError
from ebph.host.architecture import ARCHITECTURE
from ebph.model.baselines.baseline import Baseline
from ebph.model.calls.architectures import X86_64
from ebph.store.reading import DamagedError, check_length
from ebph.store.seal import framed, from_json, to_json, unframed

VERSION = 1
MAX_BYTES = 64 << 20
_MAX_VALUES = 150_000
"""The largest possible baseline has about 112,000 JSON values."""
_PERCENT_ESCAPE = re.compile(rb"%(?:u([0-9a-f]{4})|([0-9a-f]{2}))")
"""In this format, any character may be escaped as `%xx` or `%uxxxx`, and `%` must be."""


def encode(baseline: Baseline, architecture: str = ARCHITECTURE.name) -> bytes:
    """A baseline as the content of its file."""
    body = to_json({"architecture": architecture, **baseline.to_fields()})
    return framed("baseline", VERSION, body.replace(b"%", b"%25"))


def decode_with_architecture(content: bytes) -> tuple[Baseline, str]:
    """Decode a file into its baseline and its architecture, which is x86-64 by default."""
    check_length(len(content), MAX_BYTES)
    body = unframed("baseline", VERSION, content, _MAX_VALUES)
    fields = from_json(_PERCENT_ESCAPE.sub(lambda it: b"\\u" + (it[1] or b"00" + it[2]), body))
    try:
        return Baseline.from_fields(fields), f"{fields.get('architecture', X86_64.name)!s:.20}"
    except InvalidError as error:
        raise DamagedError(str(error)) from None


def decode(content: bytes) -> Baseline:
    """The baseline in a file's content. If there is none, raise DamagedError."""
    return decode_with_architecture(content)[0]

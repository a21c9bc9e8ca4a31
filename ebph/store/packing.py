"""How the database holds a value: as JSON, compressed with zlib, whose checksum shows damage."""

import json
import zlib
from typing import Any

from ebph.store.reading import DamagedError

_MAX_BYTES = 256 << 20
"""The most that a value may decompress to, so that a forged value cannot fill the memory."""


def pack(value: object) -> bytes:
    """A value as it is stored. Its texts may hold any character, lone surrogates included."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return zlib.compress(text.encode(errors="surrogatepass"), 1)


def unpack(packed: bytes) -> Any:
    """The inverse of `pack`. The result is not checked against a type. May raise DamagedError."""
    inflater = zlib.decompressobj()
    try:
        text = inflater.decompress(packed, _MAX_BYTES)
        if inflater.eof:
            return json.loads(text)
    except (TypeError, ValueError, RecursionError, zlib.error):
        pass
    raise DamagedError("its checksum does not match")

"""Sending a result of any size, a piece at a time."""

import asyncio
from collections.abc import Iterator

from ebph.daemon.pacing import pace
from ebph.wire import protocol

_ROWS_AT_ONCE = 200
_CHARACTERS_AT_ONCE = 1 << 18
_SEND_BYTES = 1 << 16


def _whole(value: object) -> bytes:
    return protocol.encode(value).removesuffix(b"\n")


def _pieces(value: object) -> Iterator[bytes]:
    """The JSON of a value, in pieces that are each quick to encode."""
    if isinstance(value, dict) and value:
        for place, (name, field) in enumerate(value.items()):
            yield (b"," if place else b"{") + _whole(str(name)) + b":"
            yield from _pieces(field)
        yield b"}"
    elif isinstance(value, list) and len(value) > _ROWS_AT_ONCE:
        for start in range(0, len(value), _ROWS_AT_ONCE):
            yield (b"," if start else b"[") + _whole(value[start : start + _ROWS_AT_ONCE])[1:-1]
        yield b"]"
    elif isinstance(value, str) and len(value) > _CHARACTERS_AT_ONCE:
        yield b'"'
        for start in range(0, len(value), _CHARACTERS_AT_ONCE):
            yield _whole(value[start : start + _CHARACTERS_AT_ONCE])[1:-1]
        yield b'"'
    else:
        yield _whole(value)


def _blocks(result: object) -> Iterator[bytes]:
    """The reply to a request that succeeded, in blocks that are worth a system call."""
    block = bytearray()
    for piece in _pieces({"version": protocol.VERSION, "ok": True, "result": result}):
        block += piece
        if len(block) >= _SEND_BYTES:
            yield bytes(block)
            block.clear()
    yield bytes(block) + b"\n"


async def send_result(writer: asyncio.StreamWriter, result: object, seconds: float) -> None:
    """Send a reply. A client that takes none of it for `seconds` raises TimeoutError."""
    for place, block in enumerate(_blocks(result)):
        if place:
            await pace()
        writer.write(block)
        await asyncio.wait_for(writer.drain(), seconds)

"""The rarity signal, or second signal: how often a profile has seen each trigram.

A trigram is three consecutive calls. Trigrams are hashed into a fixed table of small counters.
Profile files store that table, so the hash and the sizes here are part of the file format.
"""

from ebph.model.pairs import Window

SLOTS = 12160
COMMON = 12
"""A trigram is rare until it has been seen this often, and is then counted no further."""
MULTIPLIER = 0x9E3779B97F4A7C15
ANOMALY_WEIGHT = 8
"""In a score an anomaly weighs as much as this many rare calls."""
EVIDENT_AFTER = 100_000
"""Rare calls are not reported until a profile has counted this many calls.

Before that, most trigrams are rare.
"""

Counts = dict[int, int]


def score(lfc: int, rare_calls: int) -> int:
    """The LFC and the number of recent rare calls, as one number."""
    return ANOMALY_WEIGHT * lfc + rare_calls


def slot_of(window: Window, call: int) -> int:
    """The index of the counter for a call and the two calls before it."""
    first, second = (*window, 0, 0)[:2]
    mixed = (call | first << 16 | second << 32) * MULTIPLIER % (1 << 64)
    return (mixed >> 32) * SLOTS >> 32


def pack(counts: Counts) -> bytes:
    """Pack trigram counts two to a byte, the even slot in the low bits. Empty if all are 0."""
    table = bytearray(SLOTS // 2)
    for slot, count in counts.items():
        table[slot // 2] |= count << slot % 2 * 4
    return bytes(table) if any(counts.values()) else b""


def unpack(table: bytes) -> Counts:
    """The trigram counts in a packed table, by slot."""
    counts = (half for byte in table for half in (byte & 15, byte >> 4))
    return {slot: count for slot, count in enumerate(counts) if count}

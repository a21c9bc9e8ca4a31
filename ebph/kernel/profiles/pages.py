"""Converts a profile's pairs between the pages of `struct block` and the model's tables."""

from ebph.kernel.layout import CONSTANTS, locate
from ebph.kernel.pool import Pool
from ebph.model.pairs import PairTable

_SIDE, _GRID, _PAGE = (CONSTANTS[name] for name in ("PAGE_SIDE", "GRID_SIDE", "PAGE_BYTES"))
_PLACES = {name: locate("block", name) for name in ("pairs", "ids", "pages")}
_TRIGRAM_PAGE = CONSTANTS["TRIGRAM_PAGE"]


def _field(block: memoryview, name: str) -> memoryview:
    return block[_PLACES[name]]


def _trigrams(pool: Pool, page: int) -> memoryview:
    return _field(pool.memory(page), "pairs")[: CONSTANTS["TRIGRAM_BYTES"]]


def blocks_of(pool: Pool, index: int) -> list[int]:
    """A profile's own block, which is at `index`, and those of its overflow pages and trigrams."""
    return [index, *filter(None, _field(pool.memory(index), "pages").cast("I").tolist())]


def read_pairs(pool: Pool, index: int) -> PairTable:
    """A copy of a profile's sets. Its threads keep running, so the newest pairs may be missing."""
    block = pool.memory(index)
    ids = _field(block, "ids").cast("H").tolist()
    known = sorted((number, call) for call, number in enumerate(ids) if number)
    pages = _field(block, "pages").cast("I").tolist()
    trigrams = bytes(_trigrams(pool, pages[_TRIGRAM_PAGE])) if pages[_TRIGRAM_PAGE] else b""
    trigrams = trigrams if trigrams.strip(b"\0") else b""
    if not known:
        return PairTable(trigrams=trigrams)
    numbers = [number for number, _ in known]
    pages = [index, *pages[1:]]
    squares = range(numbers[-1] // _SIDE + 1)
    copies = {
        (down, across): bytes(_field(pool.memory(page), "pairs")) if page else bytes(2 * _PAGE)
        for down in squares
        for across in squares
        for page in [pages[down * _GRID + across]]
    }

    def row(start: int, number: int) -> bytes:
        down, start = number // _SIDE, start + number % _SIDE * _SIDE
        whole = b"".join([copies[down, across][start : start + _SIDE] for across in squares])
        if numbers[-1] == len(numbers):
            return whole[1 : len(numbers) + 1]
        return bytes([whole[each] for each in numbers])  # a lost race left an id unused

    train, test = (b"".join([row(start, each) for each in numbers]) for start in (0, _PAGE))
    return PairTable(tuple(call for _, call in known), train, test, trigrams)


def write_pairs(pool: Pool, index: int, table: PairTable) -> bool:
    """Fill a zeroed block that no thread uses yet; false if the pool ran out."""
    block, size = pool.memory(index), len(table.calls)
    ids, pages = _field(block, "ids").cast("H"), _field(block, "pages").cast("I")
    if table.trigrams:
        page = pages[_TRIGRAM_PAGE] = pool.take()
        if not page:
            return False
        _trigrams(pool, page)[:] = table.trigrams
    for number, call in enumerate(table.calls, 1):
        ids[call] = number
    squares = range(size // _SIDE + 1)
    width = len(squares) * _SIDE
    padded = [_pad(pairs, size, width) for pairs in (table.train, table.test)]
    for down in squares:
        for across in squares:
            first = down * _SIDE * width + across * _SIDE
            if len(squares) == 1:
                content = b"".join(padded)
            else:
                starts = range(first, first + _SIDE * width, width)
                content = b"".join([each[at : at + _SIDE] for each in padded for at in starts])
            page = index
            if first:
                if not content.strip(b"\0"):
                    continue
                page = pages[down * _GRID + across] = pool.take()
            if not page:
                return False
            _field(pool.memory(page), "pairs")[:] = content
    return True


def _pad(pairs: bytes, size: int, width: int) -> bytes:
    """The table as a square of side `width`, with an empty first row and column for id 0."""
    rows = [pairs[at : at + size] for at in range(0, len(pairs), size or 1)]
    return (bytes(width + 1) + bytes(width - size).join(rows)).ljust(width * width, b"\0")

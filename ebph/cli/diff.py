"""`ebph-admin diff`: the pairs that only one of two profiles has, for one program at a time."""

from collections.abc import Iterator
from typing import NamedTuple

from ebph import console
from ebph.client import Client
from ebph.model.merger import Rows, only_in, rows_of
from ebph.model.pairs import named
from ebph.store import bundle
from ebph.store.format import decode
from ebph.store.reading import DamagedError, read_start
from ebph.text import printable, valid_unicode
from ebph.wire import commands


class _Side(NamedTuple):
    """A profile, with the set that calls are, or would be, checked against; or no profile."""

    path: str | None
    status: str | None
    pairs: Rows


def _side(record: bytes | None) -> _Side:
    if not record:
        return _Side(None, None, {})
    stored = decode(record)
    status, table = stored.state.status, stored.pairs
    pairs = rows_of(table.calls, table.test if status.testing else table.train)
    return _Side(valid_unicode(stored.executable.path), status.value, pairs)


def _records_of(name: str, root: str | None) -> list[bytes]:
    """The profiles in a file, or the daemon's profile of an executable."""
    path = console.executable_path(name)
    try:
        is_program = read_start(path, 4).startswith((b"\x7fELF", b"#!"))
    except DamagedError:
        is_program = False
    if is_program:
        return [Client(root).ask(commands.EXPORT, path=path)["content"].encode()]
    return bundle.merge_files([name])[0]


def _matched(
    firsts: list[bytes], seconds: list[bytes]
) -> Iterator[tuple[bytes | None, bytes | None]]:
    """Each profile with its counterpart by content, or else by path, if it has one."""
    if len(firsts) == len(seconds) == 1:
        yield firsts[0], seconds[0]
        return
    left: dict[str | int | None, bytes] = {}
    by_path: dict[str, str | int] = {}
    for place, record in enumerate(seconds):
        executable = decode(record).executable
        by_path[executable.path] = executable.sha256 or place
        left[executable.sha256 or place] = record
    for record in firsts:
        executable = decode(record).executable
        key = executable.sha256 if executable.sha256 in left else by_path.get(executable.path)
        yield record, left.pop(key, None)
    yield from ((None, record) for record in left.values())


def _print_text(first: _Side, second: _Side) -> None:
    for sign, (path, status, _) in (("-", first), ("+", second)):
        print(printable(f"{sign * 3} {path} ({status})" if path else f"{sign * 3} no profile"))
    if first.path and second.path:
        for sign, one, other in (("-", first, second), ("+", second, first)):
            for call, earlier, distances in named(only_in(one.pairs, other.pairs)):
                print(f"{sign} {call} after {earlier} at {','.join(map(str, distances))}")


def _as_json(first: _Side, second: _Side) -> str:
    row = {
        "paths": [first.path, second.path],
        "statuses": [first.status, second.status],
        "only_first": named(only_in(first.pairs, second.pairs)),
        "only_second": named(only_in(second.pairs, first.pairs)),
    }
    return console.json_line(row).rstrip()


def print_differences(one: str, other: str, root: str | None, *, as_json: bool) -> None:
    """Print how the profiles of two files or executables differ."""
    count = 0
    for records in _matched(_records_of(one, root), _records_of(other, root)):
        first, second = map(_side, records)
        if (first.status, first.pairs) == (second.status, second.pairs):
            continue
        if as_json:  # a list, without holding it all
            print("," if count else "[", _as_json(first, second), sep="", end="")
        else:
            _print_text(first, second)
        count += 1
    print(("]" if count else "[]") if as_json else f"{count} profiles differ")

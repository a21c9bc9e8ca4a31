"""`ebph-admin diff`: the differences between two sets of profiles or baselines."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from ebph import console
from ebph.client import Client
from ebph.errors import UsageError
from ebph.masking import Masker
from ebph.model.baselines.access import KINDS, Kind
from ebph.model.merger import Rows, only_in, rows_of
from ebph.model.pairs import named
from ebph.paths import Paths
from ebph.settings.sources import settings_if_readable
from ebph.store import baselines, bundle
from ebph.store.format import decode
from ebph.store.reading import DamagedError, read_start
from ebph.text import printable, valid_unicode
from ebph.wire import commands
from ebph.wire.workloads import BaselineStatus, status_in_words


class Source(NamedTuple):
    """One of the two things to compare: a file or an executable, or else a workload."""

    name: str
    is_workload: bool


class _ProfileSide(NamedTuple):
    """A profile with its testing set, or its training set if it is not normal. May be empty."""

    path: str | None
    status: str | None
    pairs: Rows


def _profile_side(record: bytes | None) -> _ProfileSide:
    if not record:
        return _ProfileSide(None, None, {})
    stored = decode(record)
    status, table = stored.state.status, stored.pairs
    pairs = rows_of(table.calls, table.test if status.testing else table.train)
    return _ProfileSide(valid_unicode(stored.executable.path), status.value, pairs)


def _records_of(source: Source, root: str | None) -> tuple[list[bytes], list[bytes]]:
    """The encoded profiles and baselines of a source. Those not in a file come from the daemon."""
    if source.is_workload:
        return [], [Client(root).ask(commands.EXPORT, workload=source.name)["content"].encode()]
    path = console.executable_path(source.name)
    try:
        is_program = read_start(path, 4).startswith((b"\x7fELF", b"#!"))
    except DamagedError:
        is_program = False
    if is_program:
        return [Client(root).ask(commands.EXPORT, path=path)["content"].encode()], []
    merged = bundle.merge_files([source.name])
    return merged.profiles, merged.baselines


def _matched(
    firsts: list[bytes], seconds: list[bytes]
) -> Iterator[tuple[bytes | None, bytes | None]]:
    """Pair the profiles of the two sides by content hash, or else by path."""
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


def _print_text(first: _ProfileSide, second: _ProfileSide) -> None:
    for sign, (path, status, _) in (("-", first), ("+", second)):
        print(printable(f"{sign * 3} {path} ({status})" if path else f"{sign * 3} no profile"))
    if first.path and second.path:
        for sign, one, other in (("-", first, second), ("+", second, first)):
            for call, earlier, distances in named(only_in(one.pairs, other.pairs)):
                print(f"{sign} {call} after {earlier} at {','.join(map(str, distances))}")


def _as_json(first: _ProfileSide, second: _ProfileSide) -> str:
    row = {
        "paths": [first.path, second.path],
        "statuses": [first.status, second.status],
        "only_first": named(only_in(first.pairs, second.pairs)),
        "only_second": named(only_in(second.pairs, first.pairs)),
    }
    return console.json_line(row).rstrip()


class _BaselineSide(NamedTuple):
    """A baseline's name, statuses and entries. The name is None if this side has no baseline."""

    name: str | None
    statuses: dict[Kind, BaselineStatus]
    entries: list[tuple[Kind, str]]

    @property
    def status(self) -> str | None:
        return status_in_words(self.statuses) if self.name else None

    def differences(self, other: "_BaselineSide", mask: Callable[[str], str]) -> "_BaselineSide":
        """A copy with only the entries that `other` lacks, and with secrets masked."""
        theirs = set(other.entries)
        entries = [(kind, mask(text)) for kind, text in self.entries if (kind, text) not in theirs]
        return _BaselineSide(self.name and mask(self.name), self.statuses, entries)


def _baseline_side(record: bytes | None) -> _BaselineSide:
    if not record:
        return _BaselineSide(None, {}, [])
    baseline = baselines.decode(record)
    return _BaselineSide(
        valid_unicode(baseline.name),
        {kind: baseline.status(kind) for kind in KINDS},
        [(entry.kind, valid_unicode(entry.object)) for entry in baseline.entries()],
    )


def _matched_by_name(
    firsts: list[bytes], seconds: list[bytes], one: Source, other: Source
) -> list[tuple[bytes | None, bytes | None]]:
    """Pair the baselines of the two sides by name. With --workload, only that one is paired."""
    if len(firsts) == len(seconds) == 1:
        return [(firsts[0], seconds[0])]
    left, right = ({baselines.decode(it).name: it for it in side} for side in (firsts, seconds))
    names = left if one.is_workload else right if other.is_workload else left | right
    return [(left.get(name), right.get(name)) for name in names]


def _print_baselines(first: _BaselineSide, second: _BaselineSide) -> None:
    for sign, side in (("-", first), ("+", second)):
        title = f"baseline of {side.name} ({side.status})" if side.name else "no baseline"
        print(printable(f"{sign * 3} {title}"))
    if first.name and second.name:
        for sign, side in (("-", first), ("+", second)):
            for kind, text in side.entries:
                print(printable(f"{sign} {kind} {text}"))


def _baselines_as_json(first: _BaselineSide, second: _BaselineSide) -> str:
    row = {
        "workloads": [first.name, second.name],
        "baselines": [first.statuses or None, second.statuses or None],
        "entries_only_first": [{"kind": k, "object": text} for k, text in first.entries],
        "entries_only_second": [{"kind": k, "object": text} for k, text in second.entries],
    }
    return console.json_line(row).rstrip()


def print_differences(one: Source, other: Source, root: str | None, *, as_json: bool) -> None:
    """Print how the profiles and baselines of two files, executables or workloads differ."""
    profiles, workloads = zip(_records_of(one, root), _records_of(other, root), strict=True)
    if one.is_workload or other.is_workload:
        if not all(workloads):
            name = (other if one.is_workload else one).name
            raise UsageError(f"{name} has no baseline", "Make one with `export --workload`.")
        profiles = [], []
    count, mask = 0, Masker(settings_if_readable(Paths(root)).redact).text
    for records in _matched(profiles[0], profiles[1]):
        first, second = map(_profile_side, records)
        if (first.status, first.pairs) == (second.status, second.pairs):
            continue
        first, second = (it._replace(path=it.path and mask(it.path)) for it in (first, second))
        if as_json:  # print the list row by row, to save memory
            print("," if count else "[", _as_json(first, second), sep="", end="")
        else:
            _print_text(first, second)
        count += 1
    totals = [f"{count} profiles"] if any(profiles) or not any(workloads) else []
    of_profiles = count
    for records in _matched_by_name(workloads[0], workloads[1], one, other):
        left, right = map(_baseline_side, records)
        if (left.statuses, set(left.entries)) == (right.statuses, set(right.entries)):
            continue
        left, right = left.differences(right, mask), right.differences(left, mask)
        if as_json:
            print("," if count else "[", _baselines_as_json(left, right), sep="", end="")
        else:
            _print_baselines(left, right)
        count += 1
    totals += [f"{count - of_profiles} baselines"] if any(workloads) else []
    print(("]" if count else "[]") if as_json else f"{' and '.join(totals)} differ")

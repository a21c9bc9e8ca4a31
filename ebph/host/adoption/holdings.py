"""The accesses that /proc shows for a running process. A baseline learns or judges them.

The process's files are never opened or examined, so a hung mount cannot block this. The accesses
therefore have no mode or owner.
"""

import os
import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from ipaddress import IPv6Address, ip_address
from itertools import chain, islice, takewhile

from ebph.host import procfs
from ebph.host.commands import Link, executable, parse_link, read_link
from ebph.model.baselines.access import Access, Kind

# Whatever lies past these limits is not read, and so does not seed the baseline.
MAX_DESCRIPTORS = 1024
MAX_LOADS = 1024
MAX_LINES = 65_536
"""Applies to the memory map, and to each table of sockets."""

_CODE = re.compile(rb"\S+ ..x. \S+ \S+ \d+ +(/.*)\n")
_NO_FILE = re.compile(r"/dev/zero|/anon_hugepage|/SYSV[0-9a-f]{8}")
_FLAGS = re.compile(rb"^flags:\t([0-7]+)$", re.MULTILINE)
_EFFECTIVE_UID = re.compile(rb"^Uid:\t\d+\t(\d+)", re.MULTILINE)
_KINDS: dict[int, tuple[Kind, ...]] = {
    os.O_RDONLY: ("read",),
    os.O_WRONLY: ("write",),
    os.O_RDWR: ("read", "write"),
}
# A socket that accepts connections, or one for datagrams, with its inode and its name.
_UNIX = re.compile(rb"\S+ \S+ \S+ (?:00010000 \S+|\S+ 0002) \S+ +(\d{1,20}) ([/@].*)\n")
_LISTENING_STATE = {"tcp": b"0A", "udp": b"07"}


def _lines(path: str) -> Iterator[bytes]:
    with suppress(OSError), open(path, "rb") as stream:
        yield from islice(stream, MAX_LINES)


def parse_code(lines: Iterable[bytes]) -> Iterator[Link]:
    """The files that are mapped as code, from the lines of /proc/PID/maps."""
    for match in filter(None, map(_CODE.fullmatch, lines)):
        link = parse_link(os.fsdecode(match[1].replace(b"\\012", b"\n")))
        if not _NO_FILE.fullmatch(link.path):
            yield link


def parse_address(field: bytes) -> tuple[str, int]:
    """The host and port of an address in a table such as /proc/net/tcp. IPv6 is in brackets."""
    digits, _, port = field.partition(b":")
    words = (int(digits[at : at + 8], 16) for at in range(0, len(digits), 8))
    host = ip_address(b"".join(struct.pack("=I", word) for word in words))
    if isinstance(host, IPv6Address):
        return str(host.ipv4_mapped or f"[{host}]"), int(port, 16)
    return str(host), int(port, 16)


def _listening_rows(tid: int, protocol: str, table: str) -> Iterator[list[bytes]]:
    """The rows for listening TCP sockets, or for unconnected UDP sockets."""
    rows = map(bytes.split, islice(_lines(f"/proc/{tid}/net/{table}"), 1, None))
    # TCP's listeners come first, and a busy server has very many rows after them.
    select = takewhile if protocol == "tcp" else filter
    return select(lambda row: row[3] == _LISTENING_STATE[protocol], rows)


def _listeners(tid: int) -> Iterator[tuple[bytes, Access]]:
    low, high = map(int, (procfs.read("/proc/sys/net/ipv4/ip_local_port_range") or b"1 0").split())
    for protocol, table in (("tcp", "tcp"), ("tcp", "tcp6"), ("udp", "udp"), ("udp", "udp6")):
        for row in _listening_rows(tid, protocol, table):
            host, port = parse_address(row[1])
            any_port = low <= port <= high
            if protocol == "tcp" or not any_port:  # else it is a client that sent a datagram
                yield row[9], Access("listen", f"{protocol} {host}:{port}", any_port=any_port)
    for match in filter(None, map(_UNIX.fullmatch, _lines(f"/proc/{tid}/net/unix"))):
        yield match[1], Access("listen", os.fsdecode(match[2]))


class Listeners:
    """The listening sockets that no process has shown yet. Each namespace is read only once."""

    def __init__(self, left_out: Iterable[int] = ()) -> None:
        """The sockets of the processes `left_out` are never given."""
        self._left_out = set().union(*map(_sockets_of, left_out))
        self._by_namespace: dict[str, dict[bytes, Access]] = {}

    def take(self, tid: int) -> list[Access]:
        """What a process listens on, apart from the sockets that were taken before."""
        if not (sockets := _sockets_of(tid) - self._left_out):
            return []
        if (namespace := read_link(f"/proc/{tid}/ns/net").path) not in self._by_namespace:
            self._by_namespace[namespace] = dict(_listeners(tid))
        table = self._by_namespace[namespace]
        return [table.pop(it) for it in sorted(sockets & table.keys())]


def _descriptors(tid: int) -> list[str]:
    with suppress(OSError), os.scandir(f"/proc/{tid}/fd") as entries:
        return [entry.name for entry in islice(entries, MAX_DESCRIPTORS)]
    return []


def _sockets_of(pid: int) -> set[bytes]:
    """The inode numbers of a process's sockets."""
    links = (read_link(f"/proc/{pid}/fd/{fd}").path for fd in _descriptors(pid))
    return {it[len("socket:[") : -1].encode() for it in links if it.startswith("socket:[")}


def _files(tid: int) -> Iterator[Access]:
    for fd in _descriptors(tid):
        link = read_link(f"/proc/{tid}/fd/{fd}")
        if link.path.startswith("/") and not link.deleted:
            flags = _FLAGS.search(procfs.read(f"/proc/{tid}/fdinfo/{fd}"))
            kinds = _KINDS.get(int(flags[1], 8) & (os.O_ACCMODE | os.O_PATH), ()) if flags else ()
            yield from (Access(kind, link.path) for kind in kinds)


def _code(kind: Kind, link: Link) -> Access:
    return Access(kind, link.path, deleted=link.deleted, memfd=link.memfd)


def present_accesses(pid: int, listeners: Listeners | None = None) -> list[Access]:
    """What a process runs, has loaded, holds open and listens on. Empty if it has exited."""
    tid, program = executable(pid)
    user = _EFFECTIVE_UID.search(procfs.read(f"/proc/{tid}/status"))
    if not program.path or not user:
        return []
    libraries = (link for link in parse_code(_lines(f"/proc/{tid}/maps")) if link != program)
    loads = (_code("load", link) for link in islice(libraries, MAX_LOADS))
    listens = (listeners or Listeners()).take(tid)
    accesses = dict.fromkeys(chain([_code("run", program)], loads, _files(tid), listens))
    return [access._replace(user=int(user[1])) for access in accesses]

"""Patterns for what is connected to or listened on.

`tcp 10.0.0.1:*` is any port of an address, `tcp 10.0.0.1:{high}` any from 32768 up,
`tcp {public}:443` a port of any public address, and `tcp 0.0.0.0:{any}` one that the kernel chose.
"""

import ipaddress
import re
from functools import lru_cache

from ebph.model.baselines import shapes
from ebph.model.baselines.access import Access
from ebph.model.baselines.patterns import MANY, Use
from ebph.model.baselines.patterns.programs import Libraries

PUBLIC = "{public}"
ANY_PORT = "{any}"
HIGH_PORT = "{high}"
MANY_PORTS = 32
"""More ports of one address than this become a wildcard. A few dozen can be a list of backends."""
_ENDPOINT = re.compile(r"([a-z][a-z0-9]*) (\S+):(\d{1,5}|\*|\{any\}|\{high\})")
_AUTOBOUND = re.compile(r"@[0-9a-f]{5}")
_FIRST_EPHEMERAL_PORT = 32768
_LAST_PORT = 65535


@lru_cache(maxsize=256)
def _is_public(address: str) -> bool:
    try:
        parsed = ipaddress.ip_address(address.strip("[]"))
    except ValueError:
        return False
    return (getattr(parsed, "ipv4_mapped", None) or parsed).is_global and not parsed.is_multicast


def _wildcard_for(text: str) -> str | None:
    """The wildcard that an entry counts towards. With two, the order of learning would matter."""
    endpoint = _ENDPOINT.fullmatch(text)
    if not endpoint or not endpoint[3].isdigit() or endpoint[2] == PUBLIC:
        return None
    protocol, address, port = endpoint.groups()
    if int(port) >= _FIRST_EPHEMERAL_PORT:
        return f"{protocol} {address}:{HIGH_PORT}"
    return f"{protocol} {PUBLIC}:{port}" if _is_public(address) else f"{protocol} {address}:*"


def split_endpoint(text: str) -> tuple[str, str, str] | None:
    """The protocol, address and port of an object or an entry, if it is a network endpoint."""
    endpoint = _ENDPOINT.fullmatch(text)
    return (endpoint[1], endpoint[2], endpoint[3]) if endpoint else None


def endpoint_of(access: Access) -> str:
    """An access's object, without the port if the kernel chose it."""
    if access.any_port and _ENDPOINT.fullmatch(access.object):
        return f"{access.object.rpartition(':')[0]}:{ANY_PORT}"
    return access.object


class Sockets(Libraries):
    """Network endpoints, and the paths of Unix sockets by their shapes."""

    def __init__(self) -> None:
        super().__init__()
        self._members: dict[str, list[str]] = {}

    def find(self, access: Access) -> Use | None:
        """The use of an entry that covers an access."""
        endpoint = _ENDPOINT.fullmatch(access.object)
        if not endpoint:
            return super().find(access)
        protocol, address, port = endpoint.groups()
        get = self.uses.get
        if use := get(access.object) or get(endpoint_of(access)) or get(f"{protocol} {address}:*"):
            return use
        if use := get(_wildcard_for(access.object) or ""):
            return use
        use = get(f"{protocol} {PUBLIC}:{port}")
        return use if use and _is_public(address) else None

    def learn(self, access: Access, now: float, grants: tuple[str, ...] = ()) -> None:
        """Add an entry that covers an access."""
        if _ENDPOINT.fullmatch(access.object):
            self.include(endpoint_of(access), Use(now, now))
        else:
            super().learn(access, now)

    def include(self, text: str, use: Use) -> None:
        """Add an entry, and any wildcard that it completes."""
        wildcard = _wildcard_for(text)
        if wildcard is None or wildcard in self.uses:
            text = wildcard or text
            self._replace(self._members.get(text, ()), text, use)
            return
        self.put(text, use)
        if len(self._members[wildcard]) > (MANY if PUBLIC in wildcard else MANY_PORTS):
            self._replace(self._members[wildcard], wildcard, Use(use.first, use.last))

    def parse(self, text: str) -> str:
        """Turn an operator's text into an entry. Raises ValueError if the text is invalid."""
        if text.startswith(("/", "@", "...")):
            if "*" in text:
                raise ValueError("a socket's path takes no *; {n} stands for a number")
            return shapes.as_shape(text)
        endpoint = _ENDPOINT.fullmatch(text)
        if not endpoint:
            raise ValueError("give a socket as in 'tcp 127.0.0.1:80', as a path, or as @name")
        protocol, address, port = endpoint.groups()
        if port.isdigit():
            if int(port) > _LAST_PORT:
                raise ValueError(f"a port is at most {_LAST_PORT}")
            port = str(int(port))
        elif address == PUBLIC:
            raise ValueError(f"{PUBLIC} needs a port number")
        return f"{protocol} {_canonical(address)}:{port}"

    def _shape(self, path: str) -> str:
        return f"@{shapes.NUMBER}" if _AUTOBOUND.fullmatch(path) else shapes.generated_shape(path)

    def _index(self, text: str) -> None:
        super()._index(text)
        if wildcard := _wildcard_for(text):
            self._members.setdefault(wildcard, []).append(text)

    def _unindex(self, text: str) -> None:
        if wildcard := _wildcard_for(text):
            self._members[wildcard].remove(text)
            if not self._members[wildcard]:
                del self._members[wildcard]


def _canonical(address: str) -> str:
    if address == PUBLIC:
        return address
    try:
        parsed = ipaddress.ip_address(address.removeprefix("[").removesuffix("]"))
    except ValueError:
        raise ValueError(f"an address is an IP address or {PUBLIC}, not a host name") from None
    if isinstance(parsed, ipaddress.IPv4Address):
        return str(parsed)
    return str(parsed.ipv4_mapped or f"[{parsed}]")

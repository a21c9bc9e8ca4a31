"""The fields that bpf/access/sockets.h reads."""

FIELDS: dict[str, str] = {}
OPTIONAL_FIELDS: dict[str, str] = {}
ENUMERATORS: dict[str, int] = {}
TRACEPOINTS: tuple[str, ...] = ()

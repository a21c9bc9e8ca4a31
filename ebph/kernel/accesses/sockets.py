"""The calls and hooks that show sockets and io_uring, for bpf/access/sockets.h."""

CALLS: dict[str, int] = {}
"""The detail of each call in `access_calls`, in up to 56 bits."""


def hooks() -> dict[str, str]:
    """The tracepoints that this kernel has for these, each with its program."""
    return {}

"""The calls and hooks that show sockets, io_uring and root's signals, for bpf/access/."""

from ebph.kernel.loader.offsets import has_hook

CALLS = {
    "socketcall": 0,
    "socket": 1,
    "bind": 2,
    "connect": 3,
    "listen": 4,
    "sendto": 11,
    "sendmsg": 16,
    "sendmmsg": 20,
}
"""The detail of each call in `access_calls`, which is its number for socketcall(2)."""
# Attached in this order, so that no request is stored before its completion can be seen.
_HOOKS = {
    "raw:signal_generate": "on_order",
    "inet_sock_set_state": "on_socket_state",
    "raw:io_uring_complete": "on_ring_complete",
    "raw:io_uring_cqe_overflow": "on_ring_overflow",
    "raw:io_uring_submit_req": "on_ring_submit",
    "raw:io_uring_submit_sqe": "on_ring_submit",  # its name in older kernels
}


def hooks() -> dict[str, str]:
    """The tracepoints that this kernel has for these, each with its program."""
    return {hook: name for hook, name in _HOOKS.items() if has_hook(hook.removeprefix("raw:"))}

"""The calls and hooks that show sockets, for bpf/access/sockets.h."""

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
_HOOKS = {"inet_sock_set_state": "on_socket_state"}


def hooks() -> dict[str, str]:
    """The tracepoints that this kernel has for these, each with its program."""
    return {hook: function for hook, function in _HOOKS.items() if has_hook(hook)}

"""The fields that bpf/kernel/sockets.h reads."""

FIELDS = {
    "SOCKET_FILE": "socket.file",
    "SOCK_TYPE": "sock.sk_type",
    "SOCK_PROTOCOL": "sock.sk_protocol",
    "SOCK_LOCKS": "sock.sk_userlocks",
    "SOCK_CHECK_FLAG": "sock.sk_no_check_rx",
    "SOCK_PEER_PORT": "sock_common.skc_dport",
    "SOCK_OWN_PORT": "sock_common.skc_num",
    "SOCK_PEER_IPV4": "sock_common.skc_daddr",
    "SOCK_OWN_IPV4": "sock_common.skc_rcv_saddr",
}
OPTIONAL_FIELDS = {
    "SOCK_PEER_IPV6": "sock_common.skc_v6_daddr",
    "SOCK_OWN_IPV6": "sock_common.skc_v6_rcv_saddr",
    "MPTCP_FIRST": "mptcp_sock.first",
    "UNIX_PEER": "unix_sock.peer",
    "UNIX_PATH": "unix_sock.path",
    "UNIX_ADDRESS": "unix_sock.addr",
    "UNIX_NAME": "unix_address.name",
    "UNIX_NAME_LENGTH": "unix_address.len",
}
ENUMERATORS: dict[str, int] = {}
TRACEPOINTS = ("inet_sock_set_state",)

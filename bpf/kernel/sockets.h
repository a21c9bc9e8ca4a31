/* The kernel's sockets, and the addresses that calls give them. A `sock` is a `struct sock`. */
#pragma once
#include "files.h"

#define AF_UNSPEC 0
#define AF_UNIX 1
#define AF_INET 2
#define AF_INET6 10
#define AF_NETLINK 16
#define AF_PACKET 17
#define AF_VSOCK 40
#define AF_XDP 44

#define SOCK_STREAM 1
#define SOCK_DGRAM 2
#define SOCK_RAW 3
#define SOCK_SEQPACKET 5
#define SOCK_PACKET 10
#define SOCK_TYPE_MASK 0xf
#define SOCK_BINDPORT_LOCK 8

#define PROTOCOL_ICMP 1
#define PROTOCOL_TCP 6
#define PROTOCOL_UDP 17
#define PROTOCOL_ICMPV6 58
#define PROTOCOL_SCTP 132
#define PROTOCOL_UDP_LITE 136
#define PROTOCOL_MPTCP 262
#define STATE_SYN_SENT 2

#define EADDRNOTAVAIL 99
#define ENETUNREACH 101
#define ETIMEDOUT 110
#define ECONNREFUSED 111
#define EHOSTUNREACH 113
#define EINPROGRESS 115

#define SOCKET_NAME_BYTES 110 /* of a `struct sockaddr_un`, the longest that is of interest */
#define ADDRESS_WORDS 14

/* A `struct sockaddr` of any family, with zeros after it. */
struct address {
    union {
        u64 words[ADDRESS_WORDS];
        struct {
            u16 family;
            u16 port; /* in the network's order */
            u32 ipv4;
            u64 ipv6[2];
        };
        struct {
            u16 unix_family;
            char name[SOCKET_NAME_BYTES];
        };
    };
};

/* Copies an address from the process's memory or the kernel's. One that cannot be read is empty. */
INLINE bool read_address(struct address *address, u64 from, u64 length, bool in_user_memory)
{
    __builtin_memset(address, 0, sizeof(*address));
    length = (u32)length;
    if (!length)
        return true;
    OPAQUE(length);
    if (length > SOCKET_NAME_BYTES)
        length = SOCKET_NAME_BYTES;
    if (in_user_memory)
        return !bpf_probe_read_user(address, length, (void *)from);
    return !bpf_probe_read_kernel(address, length, (void *)from);
}

INLINE bool is_internet(u16 family)
{
    return family == AF_INET || family == AF_INET6;
}

/* The socket that a `struct file` stands for, or 0. */
INLINE u64 sock_of_file(u64 file)
{
    u64 socket = read64(file + AT_FILE_PRIVATE);
    return read64(socket + AT_SOCKET_FILE) == file ? read64(socket + AT_SOCKET_SOCK) : 0;
}

/* The socket that holds the addresses of `sock`: itself, or for multipath TCP its first subflow. */
INLINE u64 addressed_sock(u64 sock)
{
#ifdef AT_MPTCP_FIRST
    if ((u16)read32(sock + AT_SOCK_PROTOCOL) == PROTOCOL_MPTCP)
        return read64(sock + AT_MPTCP_FIRST);
#endif
    return sock;
}

/*
 * Whether the kernel chose a socket's port. Only TCP and UDP record that a program asked for a
 * port. On older kernels, four other flags come before that bit.
 */
INLINE bool has_chosen_port(u64 sock)
{
    u16 protocol = read32(sock + AT_SOCK_PROTOCOL);
    u32 locks = read32(sock + AT_SOCK_LOCKS);
    if (protocol != PROTOCOL_TCP && protocol != PROTOCOL_UDP && protocol != PROTOCOL_UDP_LITE)
        return false;
    return !((AT_SOCK_LOCKS == AT_SOCK_CHECK_FLAG ? locks >> 4 : locks) & SOCK_BINDPORT_LOCK);
}

/* The address of an internet socket's peer, or its own. */
INLINE void read_internet_address(struct address *address, u64 sock, bool of_peer)
{
    address->family = read32(sock + AT_SOCK_FAMILY);
    address->port = of_peer ? read32(sock + AT_SOCK_PEER_PORT)
                            : __builtin_bswap16(read32(sock + AT_SOCK_OWN_PORT));
    address->ipv4 = read32(sock + (of_peer ? AT_SOCK_PEER_IPV4 : AT_SOCK_OWN_IPV4));
#ifdef AT_SOCK_PEER_IPV6
    bpf_probe_read_kernel(address->ipv6, sizeof(address->ipv6),
                          (void *)(sock + (of_peer ? AT_SOCK_PEER_IPV6 : AT_SOCK_OWN_IPV6)));
#endif
}

/* Where Unix sockets are a module, BTF lacks their fields, and names come only from the calls. */
#ifdef AT_UNIX_PEER
#define UNIX_FIELD(sock, field) read64((sock) + (field))
#else
#define UNIX_FIELD(sock, field) 0
#define AT_UNIX_NAME 0
#define AT_UNIX_NAME_LENGTH 0
#endif

/* Reads the address that a Unix socket is bound to. Without one, it leaves `address` alone. */
INLINE void read_unix_address(struct address *address, UNUSED u64 sock)
{
    u64 bound = UNIX_FIELD(sock, AT_UNIX_ADDRESS);
    if (bound)
        read_address(address, bound + AT_UNIX_NAME, read32(bound + AT_UNIX_NAME_LENGTH), false);
}

/*
 * Connecting and listening. The program that sees such a call fills in a `struct socket_use`:
 *
 *     kind_of_use() -> begin_access() -> describe_use() -> [a lookup -> prefer_peer_file()]
 *
 * An address is taken from the socket where possible. The call's own argument is used only for a
 * datagram, and for a failed attempt that left no address in the socket.
 */
#pragma once
#include "names.h"
#include "privileges.h"
#include "../core/thread_cache.h"
#include "../kernel/sockets.h"

/* The detail of each call in `access_calls`: its number for socketcall(2). */
enum socket_call {
    SOCKET_CALL_ANY, /* socketcall itself */
    SOCKET_CALL_SOCKET,
    SOCKET_CALL_BIND,
    SOCKET_CALL_CONNECT,
    SOCKET_CALL_LISTEN,
    SOCKET_CALL_SENDTO = 11,
    SOCKET_CALL_SENDMSG = 16,
    SOCKET_CALL_SENDMMSG = 20,
};

struct socket_use {
    struct address address;
    u64 sock;
    u64 mount;  /* the `struct vfsmount` of a Unix socket's file, if known */
    u64 dentry; /* and its dentry */
    s64 result;
    u16 call; /* an enum socket_call; SOCKET_CALL_SENDTO for any datagram */
    u16 family;
    u16 type;
    u16 protocol;
};

/* How far describe_use() got with the object of an access. */
enum object_state {
    OBJECT_NONE, /* there is no access after all */
    OBJECT_NAMED,
    OBJECT_READY,
};

/*
 * The cache key for a datagram's address, or 0 if the address is a relative path or of another
 * family.
 */
INLINE u64 key_of_address(u64 salt, struct address *address)
{
    if (address->family == AF_INET)
        return hash_in(~salt, address->words[0]);
    if (address->family == AF_INET6)
        return hash_in(hash_in(hash_in(~salt, address->port), address->ipv6[0]), address->ipv6[1]);
    if (address->family != AF_UNIX || (address->name[0] && address->name[0] != '/'))
        return 0;
    u64 key = ~salt;
#pragma unroll
    for (u32 i = 0; i < ADDRESS_WORDS; i++)
        key = hash_in(key, address->words[i]);
    return key;
}

/* Whether a datagram to an address can be skipped, because it is cached or is not checked. */
INLINE bool is_known_address(u32 index, struct address *address)
{
    struct origin *origin = origin_at(index);
    if (!origin || is_unchecked(origin, KIND_CONNECT) || address->family == AF_NETLINK)
        return true;
    u64 salt = origin->policy.salt, key = key_of_address(salt, address);
    return key && find_sighting(salt, key);
}

/* Whether a native CALL_CLASS_SOCKET call has no new access. This is on the fast path. */
INLINE bool is_routine_socket_call(u64 call, u32 origin, void *regs)
{
    u64 name[2]; /* and its length, as at the head of a `struct msghdr` */
    if (call == SOCKET_CALL_SENDTO) {
        name[0] = FIFTH_ARGUMENT(regs);
        name[1] = SIXTH_ARGUMENT(regs);
    } else if (call == SOCKET_CALL_SENDMSG) {
        if (bpf_probe_read_user(name, sizeof(name), (void *)SECOND_ARGUMENT(regs)))
            return false;
    } else {
        return call == SOCKET_CALL_SOCKET &&
               privilege_of_socket(first_int_argument(regs, false), SECOND_ARGUMENT(regs),
                                   THIRD_ARGUMENT(regs)) == NO_PRIVILEGE;
    }
    if (likely(!name[0]))
        return true;
    struct address address;
    read_address(&address, name[0], name[1], true);
    return is_known_address(origin, &address);
}

/* Whether a socket call was denied, or could not reach its address. */
INLINE bool is_socket_refusal(s64 result)
{
    return is_refusal(result) || result == -ECONNREFUSED || result == -ENETUNREACH ||
           result == -EHOSTUNREACH || result == -ETIMEDOUT || result == -EADDRNOTAVAIL;
}

INLINE void use_socket(struct socket_use *use, u64 sock)
{
    use->sock = sock;
    use->family = read32(sock + AT_SOCK_FAMILY);
    use->type = read32(sock + AT_SOCK_TYPE);
    use->protocol = read32(sock + AT_SOCK_PROTOCOL);
    if (use->protocol == PROTOCOL_MPTCP)
        use->protocol = PROTOCOL_TCP;
}

INLINE bool is_listening_call(u16 call)
{
    return call == SOCKET_CALL_BIND || call == SOCKET_CALL_LISTEN;
}

/* The kind of access that a socket call may be, or NO_ACCESS. */
INLINE u32 kind_of_use(struct socket_use *use)
{
    s64 result = use->result;
    if (use->family != AF_UNIX && !is_internet(use->family))
        return NO_ACCESS;
    if (use->call == SOCKET_CALL_LISTEN)
        return result ? NO_ACCESS : KIND_LISTEN;
    if (use->call == SOCKET_CALL_BIND)
        return is_refusal(result) || (!result && use->type == SOCK_DGRAM) ? KIND_LISTEN : NO_ACCESS;
    if (result >= 0 && use->call == SOCKET_CALL_SENDTO && use->type == SOCK_STREAM &&
        use->protocol == PROTOCOL_TCP) /* TCP ignores the address once it is connected */
        return NO_ACCESS;
    return result >= 0 || result == -EINPROGRESS || is_socket_refusal(result) ? KIND_CONNECT
                                                                              : NO_ACCESS;
}

INLINE void fill_endpoint(struct endpoint *endpoint, struct address *address, u16 protocol)
{
    u64 *words = (u64 *)endpoint->address;
    endpoint->family = address->family;
    endpoint->protocol = protocol;
    endpoint->port = __builtin_bswap16(address->port);
    endpoint->source_port = 0;
    words[0] = address->family == AF_INET ? address->ipv4 : address->ipv6[0];
    words[1] = address->family == AF_INET ? 0 : address->ipv6[1];
}

INLINE void set_endpoint(struct access_event *event, struct address *address, u16 protocol)
{
    event->facts.form = FORM_ENDPOINT;
    event->head.text_length = sizeof(struct endpoint);
    fill_endpoint((struct endpoint *)event->text, address, protocol);
}

INLINE enum object_state describe_internet_use(struct access_event *event, struct socket_use *use)
{
    struct address *address = &use->address;
    u64 sock = addressed_sock(use->sock);
    bool has_ports =
        use->type != SOCK_RAW && use->protocol != PROTOCOL_ICMP && use->protocol != PROTOCOL_ICMPV6;
    if (sock && !event->facts.refused && event->facts.kind == KIND_LISTEN) {
        read_internet_address(address, sock, false);
        event->facts.any_port = has_chosen_port(sock);
        if (use->call == SOCKET_CALL_BIND && (event->facts.any_port || !has_ports))
            return OBJECT_NONE;
    } else if (use->call == SOCKET_CALL_CONNECT && !event->facts.refused &&
               (u16)read32(sock + AT_SOCK_PEER_PORT)) {
        read_internet_address(address, sock, true);
    } else if (use->call == SOCKET_CALL_SENDTO && address->family == AF_UNSPEC &&
               use->family == AF_INET) {
        address->family = AF_INET; /* the kernel treats AF_UNSPEC as AF_INET */
    }
    if (!has_ports && address->port) {
        address->port = 0;
        event->file_key = 0; /* the key would also match that UDP port */
    }
    if (!is_internet(address->family) || (has_ports && !address->port))
        return OBJECT_NONE;
    set_endpoint(event, address, use->protocol);
    if (use->call == SOCKET_CALL_SENDTO && use->protocol == PROTOCOL_UDP && !has_chosen_port(sock))
        ((struct endpoint *)event->text)->source_port = read32(sock + AT_SOCK_OWN_PORT);
    return OBJECT_READY;
}

INLINE enum object_state describe_unix_use(struct access_event *event, struct socket_use *use)
{
    struct address *address = &use->address;
    struct origin *origin = origin_at(event->origin);
    u64 named = event->facts.kind == KIND_LISTEN ? use->sock : UNIX_FIELD(use->sock, AT_UNIX_PEER);
    if (event->facts.refused || use->call == SOCKET_CALL_SENDTO)
        named = 0;
    if (use->call == SOCKET_CALL_BIND && !address->name[0] && !address->name[1])
        return OBJECT_NONE; /* the kernel chose the name, so that a client can get answers */
    use->mount = UNIX_FIELD(named, AT_UNIX_PATH + AT_PATH_MOUNT);
    use->dentry = UNIX_FIELD(named, AT_UNIX_PATH + AT_PATH_DENTRY);
    if (origin && use->dentry) {
        struct open_file bound = {.mount = use->mount, .dentry = use->dentry};
        event->file_key = hash_in(id_of_file(origin->policy.salt, &bound), event->facts.kind);
        return find_sighting(origin->policy.salt, event->file_key) ? OBJECT_NONE : OBJECT_NAMED;
    }
    if (!(u8)(read32(UNIX_FIELD(named, AT_UNIX_ADDRESS) + AT_UNIX_NAME) >> 16))
        read_unix_address(address, named); /* an abstract address */
    if (address->family != AF_UNIX)
        return OBJECT_NONE;
    if (address->name[0])
        return OBJECT_NAMED;
    set_object(event, FORM_ABSTRACT, address->name + 1, sizeof(address->name) - 1);
    return OBJECT_READY;
}

/* Sets the object of an access. For OBJECT_NAMED, the caller must still look up `address.name`. */
INLINE enum object_state describe_use(struct access_event *event, struct socket_use *use)
{
    struct origin *origin = origin_at(event->origin);
    event->facts.refused = is_socket_refusal(use->result);
    event->ignore_siblings = true;
    if (origin && use->call == SOCKET_CALL_SENDTO && !event->facts.refused)
        event->file_key = key_of_address(origin->policy.salt, &use->address);
    if (ONCE(use->family) == AF_UNIX)
        return describe_unix_use(event, use);
    return describe_internet_use(event, use);
}

/*
 * Replaces the result of a socket name's lookup with the connected peer's file, which is more
 * reliable. If both are the same file the result is kept, because the peer's path is from the
 * peer's mount namespace.
 */
INLINE void prefer_peer_file(struct lookup *lookup, struct socket_use *use)
{
    if (!use->dentry || inode_of(use->dentry) == inode_of(ONCE(lookup->dentry)))
        return;
    lookup->mount = use->mount - AT_MOUNT_VFSMOUNT;
    lookup->dentry = use->dentry;
    end_lookup(lookup, LOOKUP_FOUND);
}

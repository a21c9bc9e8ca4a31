/*
 * Reading io_uring requests. Each is a `struct io_kiocb`, which begins with its operation's struct.
 */
#pragma once
#include "calls.h"
#include "sockets.h"

enum opcode {
    OP_SENDMSG = 9,
    OP_CONNECT = 16,
    OP_OPENAT = 18,
    OP_SEND = 26,
    OP_OPENAT2 = 28,
    OP_RENAMEAT = 35,
    OP_UNLINKAT,
    OP_MKDIRAT,
    OP_SYMLINKAT,
    OP_LINKAT,
    OP_FSETXATTR = 41,
    OP_SETXATTR,
    OP_SOCKET = 45,
    OP_SEND_ZC = 47,
    OP_SENDMSG_ZC,
    OP_BIND = 56,
    OP_LISTEN,
};

#define OP(name) (1ULL << OP_##name)
#define SENDING_OPS (OP(SEND) | OP(SEND_ZC) | OP(SENDMSG) | OP(SENDMSG_ZC))
#define SOCKET_OPS (SENDING_OPS | OP(CONNECT) | OP(BIND) | OP(LISTEN))
#define NAMING_OPS                                                                                 \
    (OP(OPENAT) | OP(OPENAT2) | OP(RENAMEAT) | OP(UNLINKAT) | OP(MKDIRAT) | OP(SYMLINKAT) |        \
     OP(LINKAT) | OP(FSETXATTR) | OP(SETXATTR))
#define ACCESS_OPS (SOCKET_OPS | NAMING_OPS | OP(SOCKET))

#define REQUEST_FIXED_FILE 0x1
#define REQUEST_SKIPS_SUCCESS 0x40
#define ANY_SLOT 0xffffffff
#define FIXED_FILE_FLAGS 7ULL /* in the low bits of the pointer */
#define MSG_FASTOPEN 0x20000000

INLINE u8 opcode_of(u64 request)
{
    return read32(request + AT_REQUEST_OPCODE);
}

INLINE bool is_among(u64 opcode, u64 opcodes)
{
    return opcode < 64 && opcodes >> opcode & 1;
}

/* The `struct file` in a slot of a ring's own table, or 0. */
INLINE u64 fixed_file(u64 ring, u32 slot)
{
    if (slot >= read32(ring + AT_RING_FILE_COUNT))
        return 0;
    u64 entry = read64(read64(ring + AT_RING_FILES) + slot * sizeof(u64));
#ifdef AT_NODE_FILE
    entry = read64(entry + AT_NODE_FILE);
#endif
    return entry & ~FIXED_FILE_FLAGS;
}

/* For a request that has not run yet: the file that its descriptor refers to now, or 0. */
INLINE u64 file_to_use(u64 request)
{
    u32 fd = read32(request + AT_REQUEST_FD);
    if (read32(request + AT_REQUEST_FLAGS) & REQUEST_FIXED_FILE)
        return fixed_file(read64(request + AT_REQUEST_RING), fd);
    return file_of_descriptor(fd);
}

/* Where a request has its address. `at` is 0 if it has none. */
struct address_source {
    u64 at;
    u32 length;
    bool in_user_memory;
};

#ifdef AT_LATE_CONNECT
/* Before Linux 6.10, the kernel copies the address only after the submit tracepoint. */
INLINE void find_address(struct address_source *source, u64 request, u8 opcode)
{
    source->in_user_memory = true;
    if (opcode == OP_CONNECT) {
        source->at = read64(request + AT_CONNECT_ADDRESS);
        source->length = read32(request + AT_CONNECT_LENGTH);
    } else if (opcode == OP_SENDMSG || opcode == OP_SENDMSG_ZC) {
        u64 header = read64(request + AT_SEND_HEADER);
        bool compat = is_compat(bpf_get_current_task_btf());
        source->at = compat ? read_user32(header) : read_user64(header);
        source->length = read_user32(header + (compat ? sizeof(u32) : sizeof(u64)));
    } else {
        source->at = read64(request + AT_SEND_ADDRESS);
        source->length = (u16)read32(request + AT_SEND_LENGTH);
    }
}
#else
/*
 * Whether the data of a connect or bind is a bare address, and not a message that contains one.
 * That changed within stable kernel series, and BTF does not show it. A message may begin with a
 * stale pointer that looks like an address family, so it counts as a message if its address field
 * begins like the address that the process gave.
 */
INLINE bool is_bare_address(u64 request, u8 opcode, u64 data)
{
    u32 head = read32(data);
    u32 given = opcode == OP_CONNECT ? read_user32(read64(request + AT_CONNECT_ADDRESS)) : 0;
    if (given && given != head && given == read32(data + AT_MESSAGE_ADDRESS))
        return false;
    return (u16)head == AF_UNIX || is_internet(head);
}

INLINE void find_address(struct address_source *source, u64 request, u8 opcode)
{
    u64 data = read64(request + AT_REQUEST_DATA);
    source->in_user_memory = false;
    if (is_among(opcode, SENDING_OPS)) {
        source->at = read64(data + AT_MESSAGE_NAME);
        source->length = read32(data + AT_MESSAGE_LENGTH);
        return;
    }
    source->at = opcode == OP_LISTEN ? 0 : data + AT_MESSAGE_ADDRESS;
    source->length = read32(request + AT_CONNECT_LENGTH);
#ifdef AT_BIND_LENGTH
    if (opcode == OP_BIND)
        source->length = read32(request + AT_BIND_LENGTH);
#endif
    if (source->at && is_bare_address(request, opcode, data))
        source->at = data;
}
#endif

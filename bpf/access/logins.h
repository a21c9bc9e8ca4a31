/*
 * Logins. A person may copy or build whole trees, and only sensitive acts are judged. So of a
 * login's reads and writes, only those that may be such an act are sent.
 */
#pragma once
#include "objects.h"
#include "../kernel/sockets.h"

/* How many of its parent's descriptors are searched for the connection that a login came by. */
#define LOGIN_DESCRIPTORS 16
#define MEMORY_DEVICES 1 /* the major number of /dev/null and its like */

/* Maps a piece of a path that begins with a slash or a dot to its bits of enum clue. */
BPF_LPM_TRIE(clues, struct role_key, u32, 512);

/* Whether a file can be someone else's secret. What is root's may belong to a service. */
INLINE bool is_kept_from_user(u16 mode, u32 owner, u32 user)
{
    return !(mode & S_IROTH) && (owner != user || !user);
}

/* Whether a login's read of a file is of no interest, whatever the file's name. */
INLINE bool is_plain_read(u64 dentry)
{
    u64 inode = inode_of(dentry);
    return !is_kept_from_user(mode_of(inode), read32(inode + AT_INODE_OWNER),
                              credential(AT_CRED_FSUID));
}

/* Collects in `event->hash` the clues in the path of an access, and in the target of a link. */
INLINE void find_clues(struct access_event *event)
{
    struct role_key key = {.bits = 8 * ROLE_NAME_BYTES};
    ONCE(event->hash) = 0;
#pragma nounroll
    for (u32 at = 0; at < OBJECT_BYTES; at++) {
        s64 left = (s64)ONCE(event->head.text_length) + ONCE(event->target_size) - at;
        OPAQUE(left);
        if (left <= 0)
            return;
        if ((event->text[at] | 1) != '/') /* that is, neither a slash nor a dot */
            continue;
        bpf_probe_read_kernel(key.name, sizeof(key.name), event->text + at);
        u32 *found = clues.lookup(&key);
        if (found)
            ONCE(event->hash) |= *found;
    }
}

/* Whether an access in a login may be a sensitive act. ebph/model/baselines/acts.py decides. */
INLINE bool may_be_sensitive(struct access_event *event)
{
    struct facts *facts = &event->facts;
    if (facts->kind != KIND_READ && facts->kind != KIND_WRITE)
        return true;
    find_clues(event);
    u16 mode = ONCE(facts->mode), type = mode & S_IFMT;
    u32 is_write = ONCE(facts->kind) == KIND_WRITE, wanted = is_write << CLUE_PLACE;
    if (type == S_IFBLK || (is_write && type == S_IFREG && mode & (S_ISUID | S_ISGID)))
        return true;
    if (type == S_IFLNK || is_kept_from_user(mode, facts->owner, facts->user))
        wanted |= 1 << CLUE_SECRET;
    return ONCE(event->hash) & wanted;
}

/* The device of the terminal that is the current process's standard input, or 0. */
INLINE u32 input_terminal(void)
{
    u64 inode = read64(file_of_descriptor(0) + AT_FILE_INODE);
    u32 device = read32(inode + AT_INODE_DEVICE);
    bool is_device = (mode_of(inode) & S_IFMT) == S_IFCHR;
    return is_device && device >> MINOR_BITS != MEMORY_DEVICES ? device : 0;
}

/* The first TCP connection of the current process's parent, which for sshd is the client's. */
INLINE u64 parents_connection(void)
{
    u64 parent = read64(bpf_get_current_task() + AT_TASK_PARENT);
#pragma nounroll
    for (u32 fd = 0; fd < LOGIN_DESCRIPTORS; fd++) {
        u64 sock = sock_of_file(file_of_task(parent, fd));
        if (is_internet(read32(sock + AT_SOCK_FAMILY)) && (u16)read32(sock + AT_SOCK_PEER_PORT) &&
            (u16)read32(sock + AT_SOCK_TYPE) == SOCK_STREAM)
            return sock;
    }
    return 0;
}

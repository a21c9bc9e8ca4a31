/*
 * A file's path from the root of its mount namespace, in the order in which it is read, so that it
 * can be hashed and matched by its beginning.
 */
#pragma once
#include "../kernel/files.h"

#define OBJECT_STEPS 64
#define SELF 0x666c6573

/* `mount` is a `struct mount`. What lies below the dentry can be given to prepend_name() next. */
INLINE void begin_walk(struct path_walk *walk, u64 mount, u64 dentry)
{
    walk->dentry = dentry;
    walk->mount = mount;
    walk->start = OBJECT_BYTES;
    walk->leaf = walk->cut = walk->own_pid = 0;
    walk->self = SELF;
    if (filesystem_magic(inode_of(dentry)) == PROC_MAGIC)
        walk->own_pid =
            read64(read64(bpf_get_current_task() + AT_TASK_LEADER) + AT_TASK_THREAD_PID);
}

/* Puts a slash and a name in kernel memory before the text so far, if there is room. */
INLINE bool prepend_name(struct path_walk *walk, u64 name, u64 length)
{
    length %= NAME_BYTES;
    u64 start = ONCE(walk->start) - length - 1;
    OPAQUE(start);
    if (start >= OBJECT_BYTES) {
        walk->cut = true;
        return false;
    }
    if (ONCE(walk->start) == OBJECT_BYTES)
        walk->leaf = length;
    walk->text[start] = '/';
    bpf_probe_read_kernel(walk->text + start + 1, length, (void *)name);
    ONCE(walk->start) = start;
    return true;
}

INLINE bool is_own_proc_folder(struct path_walk *walk, u64 dentry, u64 parent)
{
    return ONCE(walk->own_pid) && parent == read64(parent + AT_DENTRY_PARENT) &&
           filesystem_magic(inode_of(dentry)) == PROC_MAGIC &&
           read64(inode_of(dentry) - AT_PROC_INODE + AT_PROC_PID) == walk->own_pid;
}

/* One step toward the root: out of a mount, or to a parent. False once there is no further. */
INLINE bool walk_up(struct path_walk *walk)
{
    u64 dentry = ONCE(walk->dentry), mount = ONCE(walk->mount);
    if (dentry == read64(mount + AT_MOUNT_ROOT)) {
        ONCE(walk->dentry) = read64(mount + AT_MOUNT_POINT);
        ONCE(walk->mount) = read64(mount + AT_MOUNT_PARENT);
        if (ONCE(walk->mount) != mount)
            return true;
        walk->cut = !is_root_mount(mount);
        return false;
    }
    u64 parent = ONCE(walk->dentry) = read64(dentry + AT_DENTRY_PARENT);
    if (is_own_proc_folder(walk, dentry, parent))
        return prepend_name(walk, (u64)&walk->self, sizeof(walk->self));
    if (!prepend_name(walk, read64(dentry + AT_DENTRY_NAME), read32(dentry + AT_DENTRY_LENGTH)))
        return false;
    walk->cut = parent == dentry;
    return parent != dentry;
}

INLINE void finish_walk(struct path_walk *walk)
{
#pragma nounroll
    for (int i = 0; i < OBJECT_STEPS; i++) {
        if (!walk_up(walk))
            return;
    }
    walk->cut = true;
}

/* Copies a finished path, or as much as fits, and returns that length. The root's is 0. */
INLINE u64 copy_path(char *to, u64 room, struct path_walk *walk)
{
    u64 start = ONCE(walk->start) % OBJECT_BYTES, length = (OBJECT_BYTES - ONCE(walk->start));
    OPAQUE(length);
    if (length > room)
        length = room;
    bpf_probe_read_kernel(to, length, walk->text + start);
    return length;
}

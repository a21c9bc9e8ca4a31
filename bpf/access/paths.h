/*
 * Writing the path of an accessed file, from the root of its mount namespace. Unlike in a `struct
 * place`, the names are in normal order, so the path can be hashed and matched by prefix.
 */
#pragma once
#include "../kernel/walk.h"

/* A path with more names and mounts has only its end, after "...". */
#define OBJECT_STEPS 64
#define SELF 0x666c6573

/* Sets the file whose path finish_path() will write. `mount` is a `struct mount`. */
INLINE void begin_path(struct path_text *path, u64 mount, u64 dentry)
{
    path->dentry = dentry;
    path->mount = mount;
    path->start = OBJECT_BYTES;
    path->leaf = path->cut = path->own_pid = 0;
    path->self = SELF;
    if (filesystem_magic(inode_of(dentry)) == PROC_MAGIC)
        path->own_pid =
            read64(read64(bpf_get_current_task() + AT_TASK_LEADER) + AT_TASK_THREAD_PID);
}

/* Prepends a slash and a name from kernel memory to the path, if there is room. */
INLINE bool prepend_name(struct path_text *path, u64 name, u64 length)
{
    length %= NAME_BYTES;
    u64 start = ONCE(path->start) - length - 1;
    OPAQUE(start);
    if (start >= OBJECT_BYTES)
        return false;
    if (ONCE(path->start) == OBJECT_BYTES)
        path->leaf = length;
    path->text[start] = '/';
    bpf_probe_read_kernel(path->text + start + 1, length, (void *)name);
    ONCE(path->start) = start;
    return true;
}

INLINE bool is_own_proc_folder(struct path_text *path, u64 dentry, u64 parent)
{
    return ONCE(path->own_pid) && parent == read64(parent + AT_DENTRY_PARENT) &&
           filesystem_magic(inode_of(dentry)) == PROC_MAGIC &&
           read64(inode_of(dentry) - AT_PROC_INODE + AT_PROC_PID) == path->own_pid;
}

INLINE bool prepend_dentry(u64 dentry, u64 parent, struct path_text *path)
{
    if (is_own_proc_folder(path, dentry, parent))
        return prepend_name(path, (u64)&path->self, sizeof(path->self));
    return prepend_name(path, read64(dentry + AT_DENTRY_NAME), read32(dentry + AT_DENTRY_LENGTH));
}

/* Prepends the path of the file that was passed to begin_path() to any text that `path` has. */
INLINE void finish_path(struct path_text *path)
{
    struct walk walk = {.dentry = ONCE(path->dentry), .mount = ONCE(path->mount)};
    WALK_UP(&walk, OBJECT_STEPS, prepend_dentry, path);
    path->cut = !reached_namespace_root(&walk);
}

/* Copies a finished path, or as much as fits, and returns that length. The root's is 0. */
INLINE u64 copy_path(char *to, u64 room, struct path_text *path)
{
    u64 start = ONCE(path->start) % OBJECT_BYTES, length = (OBJECT_BYTES - ONCE(path->start));
    OPAQUE(length);
    if (length > room)
        length = room;
    bpf_probe_read_kernel(to, length, path->text + start);
    return length;
}

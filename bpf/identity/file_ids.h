/* The identity of an executable file, and its path. */
#pragma once
#include "../kernel/walk.h"
#include "../report/events.h"

/* If an executable's path has more names and mounts, its profile shows only the file's name. */
#define PATH_DEPTH 64

AS_BYTES(file_event);
BPF_PERCPU_ARRAY(file_scratch, struct file_event_bytes, SCRATCH_SLOTS);

INLINE struct file_event *scratch_event(u32 scratch)
{
    return (struct file_event *)file_scratch.lookup(&scratch);
}

/* Adds a word to a hash. Saved profiles hold hashes of btrfs volumes, so this cannot change. */
INLINE u64 mix(u64 hash, u64 word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 29;
}

INLINE bool append_dentry(u64 dentry, u64 parent, struct file_event *event, u64 limit)
{
    return parent == dentry ||
           append_name(&event->head, event->text[0], limit, read64(dentry + AT_DENTRY_NAME));
}

/* Appends the names along a walk to the event's text, while that is shorter than `limit`. */
INLINE void append_path(struct file_event *event, u64 limit, struct walk *walk)
{
    WALK_UP(walk, PATH_DEPTH, append_dentry, event, limit);
    if (!walk->end)
        event->truncated = true;
}

/* Leaves the path within the file system as the event's whole text, and returns its hash. */
INLINE u64 hash_inner_path(struct file_event *event, u64 dentry, u64 hash)
{
    event->head.text_length = event->truncated = 0;
    struct walk walk = {.dentry = dentry, .ignores_mounts = true};
    append_path(event, PATH_BYTES, &walk);
    u64 length = ONCE(event->head.text_length);
    if (length < PATH_BYTES + NAME_BYTES)
        __builtin_memset(event->text[0] + length, 0, sizeof(u64));
#pragma nounroll
    for (u64 i = 0; i < PATH_BYTES && i < ONCE(event->head.text_length); i += sizeof(u64))
        hash = mix(hash, *(u64 *)(event->text[0] + i));
    return hash;
}

INLINE bool is_below_subvolume_root(u64 dentry, UNUSED u64 parent)
{
    return read64(inode_of(dentry) + AT_INODE_NUMBER) != BTRFS_SUBVOLUME_INODE;
}

/*
 * Subvolumes share a device and reuse inode numbers, so each is identified by the path of its root.
 */
INLINE u64 btrfs_volume(struct file_event *scratch, u64 dentry)
{
    struct walk walk = {.dentry = dentry, .ignores_mounts = true};
    WALK_UP(&walk, PATH_DEPTH, is_below_subvolume_root);
    return hash_inner_path(scratch, walk.dentry, 1);
}

INLINE void identify(struct file_id *id, struct file_event *scratch, u64 dentry)
{
    u64 inode = inode_of(dentry);
    id->inode = read64(inode + AT_INODE_NUMBER);
    id->size = read64(inode + AT_INODE_SIZE);
    id->mtime = inode_time(inode + AT_INODE_MTIME, inode + AT_INODE_MTIME_NS);
    id->device = read32(read64(inode + AT_INODE_SB) + AT_SB_DEVICE);
    id->generation = read32(inode + AT_INODE_GENERATION);
    id->volume = filesystem_magic(inode) == BTRFS_MAGIC ? btrfs_volume(scratch, dentry) : 0;
}

/*
 * Sets the event's lineage, and its text to the path within the file system. Without generations a
 * reused inode could not be told from the same one, so there the inode gets no key.
 */
INLINE void compute_lineage(struct env *env, struct file_event *event, struct file_id *id,
                            u64 dentry)
{
    u64 device = mix(env->control->identity.seed, id->device);
    event->lineage.inode =
        id->generation ? mix(mix(mix(~device, id->volume), id->inode), id->generation) : 0;
    event->lineage.place = hash_inner_path(event, dentry, device);
}

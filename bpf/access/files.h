/* Accesses to files that a call opened or mapped. The descriptor leads to the `struct file`. */
#pragma once
#include "logins.h"
#include "../kernel/calls.h"

#define FMODE_READ 0x1
#define FMODE_WRITE 0x2
#define FMODE_CREATED 0x100000
#define O_EXCL 0x80
#define O_TRUNC 0x200
#define O_APPEND 0x400
#define NO_ACCESS KIND_GUARDED

struct open_file {
    u64 mount; /* a `struct vfsmount` */
    u64 dentry;
    u32 mode;
};

/* With the address of its dentry, this identifies one name of one file. */
struct file_name {
    u64 hash;
    u64 inode;
};

#ifdef CAST_FUNCTION
INLINE void read_open_file(struct open_file *opened, u64 file)
{
    opened->mount = read64(file + AT_FILE_MOUNT);
    opened->dentry = read64(file + AT_FILE_DENTRY);
    opened->mode = read32(file + AT_FILE_MODE);
}

INLINE void read_file_name(struct file_name *name, u64 dentry)
{
    name->hash = read64(dentry + AT_DENTRY_HASH);
    name->inode = read64(dentry + AT_DENTRY_INODE);
}
#else
/* Each read is a helper call here, so the fast path takes each structure in one piece. */
#define FILE_FROM ((AT_FILE_MODE < AT_FILE_PATH ? AT_FILE_MODE : AT_FILE_PATH) / 8 * 8)
#define FILE_TO (AT_FILE_MODE < AT_FILE_PATH ? AT_FILE_DENTRY + 8 : AT_FILE_MODE + 4)
_Static_assert(AT_DENTRY_HASH < AT_DENTRY_INODE, "a dentry");

INLINE void read_open_file(struct open_file *opened, u64 file)
{
    u64 words[(FILE_TO - FILE_FROM + 7) / 8];
    bpf_probe_read_kernel(words, sizeof(words), (void *)(file + FILE_FROM));
    opened->mount = words[(AT_FILE_MOUNT - FILE_FROM) / 8];
    opened->dentry = words[(AT_FILE_DENTRY - FILE_FROM) / 8];
    opened->mode = words[(AT_FILE_MODE - FILE_FROM) / 8] >> AT_FILE_MODE % 8 * 8;
}

INLINE void read_file_name(struct file_name *name, u64 dentry)
{
    u64 words[(AT_DENTRY_INODE - AT_DENTRY_HASH) / 8 + 1];
    bpf_probe_read_kernel(words, sizeof(words), (void *)(dentry + AT_DENTRY_HASH));
    name->hash = words[0];
    name->inode = words[(AT_DENTRY_INODE - AT_DENTRY_HASH) / 8];
}
#endif

/* The kind of access that an open is. O_TRUNC empties a file even if it is opened for reading. */
INLINE u32 kind_of_open(u32 mode, u64 flags)
{
    if (mode & (FMODE_WRITE | FMODE_CREATED) || (mode & FMODE_READ && flags & O_TRUNC))
        return KIND_WRITE;
    return mode & FMODE_READ ? KIND_READ : NO_ACCESS;
}

INLINE u64 flags_of_open(u64 where, u64 second, u64 third)
{
    if (where == OPEN_FLAGS_BEHIND_THIRD)
        return read_user32(third);
    return where == OPEN_FLAGS_THIRD ? third : where == OPEN_FLAGS_SECOND ? second : 0;
}

/*
 * A hash for one name of one file, which needs no walk of its path. The name's hash depends on its
 * folder, so this changes at a rename, and when the dentry is reused.
 */
INLINE u64 id_of_file(u64 salt, struct open_file *opened)
{
    struct file_name name;
    read_file_name(&name, opened->dentry);
    return hash_in(hash_in(hash_in(hash_in(salt, opened->mount), opened->dentry), name.hash),
                   name.inode);
}

/* The flags of an open that make it a different access. A new file had nothing to lose. */
INLINE u64 telling_flags(struct open_file *opened, u64 flags)
{
    return flags & (opened->mode & FMODE_CREATED ? O_APPEND : O_APPEND | O_TRUNC);
}

/* The cache key by which the fast path knows an open. */
INLINE u64 key_of_open(u64 file_id, u32 kind, u64 flags)
{
    return file_id ^ (kind | flags) * TRIGRAM_MULTIPLIER;
}

INLINE u32 burst_of_open(u32 kind, u64 flags)
{
    if (kind == KIND_READ)
        return BURST_READ;
    return kind == KIND_WRITE && flags != O_APPEND ? BURST_REWRITE : NO_BURST;
}

/* The `struct file` behind a descriptor that the kernel has just checked. */
INLINE u64 file_in_use(void *task, u64 fd)
{
    void *table = DIRECT(void *, DIRECT(void *, task, AT_TASK_FILES), AT_FILES_TABLE);
    return read64(read64((u64)table + AT_FDTABLE_FILES) + fd * sizeof(u64));
}

/*
 * Whether an access to an open file can be skipped: it is not checked, or it is cached and adds
 * nothing to a burst.
 */
INLINE bool is_known_file(u32 index, u32 kind, struct open_file *opened, u64 flags)
{
    struct origin *origin = origin_at(index);
    if (!origin || kind == NO_ACCESS || is_unchecked(origin, kind))
        return true;
    if (unlikely(origin->policy.is_login) && kind == KIND_READ && is_plain_read(opened->dentry))
        return true;
    u64 salt = origin->policy.salt, file_id = id_of_file(salt, opened);
    flags = telling_flags(opened, flags);
    u64 *seen = find_sighting(salt, key_of_open(file_id, kind, flags));
    if (!seen || (*seen & SIGHTING_REPEATS) != SIGHTING_OF_DATA)
        return seen;
    return is_counted(origin, burst_of_open(kind, flags), file_id, current_window());
}

INLINE bool maps_code(u64 protection, u64 flags)
{
    return protection & PROT_EXEC && !(flags & MAP_ANONYMOUS);
}

/* Notes in an access how its file was opened. */
INLINE void note_open(struct access_event *event, struct open_file *opened, u64 flags)
{
    u32 kind = ONCE(event->facts.kind);
    event->created = kind == KIND_WRITE && opened->mode & FMODE_CREATED;
    event->exclusive = event->created && flags & O_EXCL;
    event->facts.emptied = telling_flags(opened, flags) & O_TRUNC ? true : false;
    event->burst = burst_of_open(kind, telling_flags(opened, flags));
}

/* Makes an open file the object of an access. False if there is nothing to report. */
INLINE bool describe_descriptor(struct access_event *event, struct open_file *opened, u64 flags)
{
    struct origin *origin = origin_at(event->origin);
    if (!origin || is_known_file(event->origin, event->facts.kind, opened, flags))
        return false;
    note_open(event, opened, flags);
    event->file_id = id_of_file(origin->policy.salt, opened);
    event->file_key = key_of_open(event->file_id, event->facts.kind, telling_flags(opened, flags));
    return describe_file(event, opened->mount - AT_MOUNT_VFSMOUNT, opened->dentry);
}

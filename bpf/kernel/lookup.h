/*
 * Finding the file that a name refers to, for a call that returns no file descriptor. The
 * kernel has just walked the name, so its parts are in the dentry cache, and the walk is repeated
 * there: over mounts, `..`, symbolic links and the links of /proc.
 *
 *     read_user_name() or read_kernel_name(), then begin_lookup()
 *     continue_lookup(), in a program of its own, until it returns true or give_up_lookup()
 *
 * Then the file is `mount` and `dentry`, followed by lookup_remainder() if `outcome` is not
 * LOOKUP_FOUND. All state is in a map's value, where the verifier does not follow it.
 */
#pragma once
#include "dentry_table.h"
#include "symlinks.h"
#include "walk.h"

/*
 * A name is read into the middle of the buffer, so that a link's text can be put before the rest of
 * it.
 */
#define LOOKUP_TEXT_BYTES (2 * PATH_BYTES)
/*
 * A lookup stops at a link of this size, or whose text is in the page cache; or when its tail calls
 * run out, after about 880 steps or 44 links. The path then begins with "...", goes on as the
 * process gave it, and counts in names_in_doubt.
 *
 * A link on btrfs, NFS or FUSE, or a long one on tmpfs, cannot be followed either.
 */
#define LOOKUP_LINK_BYTES 1024
/*
 * The work of one continue_lookup(). Each round can follow one link. A part of a name takes about
 * one step if it has up to 7 bytes.
 */
#define LOOKUP_ROUNDS 4
#define LOOKUP_STEPS 20

#define EACH_BYTE 0x0101010101010101ULL
#define NAME_DOT 0x2eULL
#define NAME_DOT_DOT 0x2e2eULL
#define NAME_SLASH_TASK 0x2f6b7361742fULL /* "/task/" */
#define PID_DIGITS 7

enum lookup_flag {
    LOOKUP_FOLLOW = 1,  /* a link in the last part is followed */
    LOOKUP_IN_ROOT = 2, /* the starting folder is also the root, as with RESOLVE_IN_ROOT */
};

enum lookup_outcome {
    LOOKUP_PENDING,
    LOOKUP_FOUND,
    LOOKUP_ABSENT, /* the folder was found, and the remainder is a name that it does not have */
    LOOKUP_UNSURE, /* the remainder is unresolved, and may contain links and `..` */
};

enum lookup_phase {
    PHASE_HASH,    /* the next word of the part at `at` */
    PHASE_CHAIN,   /* is `link` that of a dentry with the part's hash? */
    PHASE_COMPARE, /* the next word of its name */
    PHASE_UP,      /* out of a mount, or to the parent */
    PHASE_MOUNTS,  /* is `link` that of a mount on this dentry? */
    PHASE_SYMLINK, /* `link` leads to a symbolic link's dentry */
    PHASE_DONE,
};

struct lookup {
    u64 mount; /* a `struct mount` */
    u64 dentry;
    u64 root_mount;
    u64 root_dentry;
    struct name_hash hash;
    u64 hash_and_length; /* of the part, as in a `struct qstr` */
    u64 link;            /* in a hash chain, or in a list of mounts */
    u32 at;              /* where the remaining text begins */
    u32 end;             /* where its NUL is */
    u32 length;          /* of the part, as far as it is hashed */
    u32 compared;
    u8 flags;   /* of enum lookup_flag */
    u8 phase;   /* an enum lookup_phase */
    u8 outcome; /* an enum lookup_outcome */
    char text[LOOKUP_TEXT_BYTES + LOOKUP_LINK_BYTES] __attribute__((aligned(8)));
};

INLINE char *lookup_text(struct lookup *lookup, u64 at)
{
    OPAQUE(at);
    return lookup->text + at % LOOKUP_TEXT_BYTES;
}

INLINE u64 lookup_word(struct lookup *lookup, u64 at)
{
    return *(u64 *)lookup_text(lookup, at);
}

/* What is left of the name, up to a NUL. It does not begin with a slash. */
INLINE char *lookup_remainder(struct lookup *lookup)
{
    return lookup_text(lookup, ONCE(lookup->at));
}

/* Sets all bits of the bytes before the first that is not zero. */
INLINE u64 mask_of_leading_zeros(u64 word)
{
    return (((word - 1) & ~word) >> 7 & EACH_BYTE) * 0xff;
}

INLINE u64 bytes_in_mask(u64 mask)
{
    return (mask & EACH_BYTE) * EACH_BYTE >> 56;
}

/* Sets all bits of the bytes before the first slash or NUL. */
INLINE u64 mask_of_part(u64 word)
{
    u64 other = word ^ '/' * EACH_BYTE;
    u64 ends = ((word - EACH_BYTE) & ~word) | ((other - EACH_BYTE) & ~other);
    return mask_of_leading_zeros(ends & 0x80 * EACH_BYTE);
}

/* The position after up to eight slashes at `at`. */
INLINE u64 after_slashes(struct lookup *lookup, u64 at)
{
    return at + bytes_in_mask(mask_of_leading_zeros(lookup_word(lookup, at) ^ '/' * EACH_BYTE));
}

INLINE void end_lookup(struct lookup *lookup, enum lookup_outcome outcome)
{
    ONCE(lookup->outcome) = outcome;
    ONCE(lookup->phase) = PHASE_DONE;
}

/* Moves past the current part of the name. */
INLINE void pass_part(struct lookup *lookup, enum lookup_phase next)
{
    ONCE(lookup->at) = after_slashes(lookup, ONCE(lookup->at) + ONCE(lookup->length));
    ONCE(lookup->length) = 0;
    ONCE(lookup->phase) = next;
}

INLINE void move_to_path(struct lookup *lookup, u64 path)
{
    ONCE(lookup->mount) = read64(path + AT_PATH_MOUNT) - AT_MOUNT_VFSMOUNT;
    ONCE(lookup->dentry) = read64(path + AT_PATH_DENTRY);
}

/* Starts to look up the text at `at`, from the root if it is absolute. */
INLINE void begin_text(struct lookup *lookup)
{
    if (*lookup_remainder(lookup) == '/') {
        ONCE(lookup->mount) = ONCE(lookup->root_mount);
        ONCE(lookup->dentry) = ONCE(lookup->root_dentry);
    }
    ONCE(lookup->length) = 0;
    pass_part(lookup, PHASE_HASH);
}

/*
 * Makes the next step search for a mount on the current dentry, if it is a mount point in any
 * namespace.
 */
INLINE void cross_mounts(struct lookup *lookup)
{
    ONCE(lookup->phase) = PHASE_HASH;
    if (read32(ONCE(lookup->dentry) + AT_DENTRY_FLAGS) & DCACHE_MOUNTED) {
        ONCE(lookup->link) = read64(ONCE(lookup->mount) + AT_MOUNT_CHILDREN);
        ONCE(lookup->phase) = PHASE_MOUNTS;
    }
}

INLINE void step_hash(struct lookup *lookup)
{
    u64 length = ONCE(lookup->length), word = lookup_word(lookup, ONCE(lookup->at) + length);
    if (!length)
        begin_name_hash(&lookup->hash, ONCE(lookup->dentry));
    u64 mask = mask_of_part(word);
    ONCE(lookup->length) += bytes_in_mask(mask);
    if (mask == ~0ULL) {
        mix_name_hash(&lookup->hash, word);
        return;
    }
    length = ONCE(lookup->length);
    if (!length && !(u8)word) {
        end_lookup(lookup, LOOKUP_FOUND);
    } else if (length > 2 || (length && (word & mask) != (NAME_DOT_DOT & mask))) {
        u64 hash = end_name_hash(&lookup->hash, word & mask);
        ONCE(lookup->hash_and_length) = length << 32 | hash;
        ONCE(lookup->link) = chain_of_hash(hash);
        ONCE(lookup->phase) = PHASE_CHAIN;
    } else {
        pass_part(lookup, length == 2 ? PHASE_UP : PHASE_HASH);
    }
}

/* Ends a lookup whose current part is not there, or not in the cache. */
INLINE void miss_part(struct lookup *lookup)
{
    u64 end = ONCE(lookup->at) + ONCE(lookup->length);
    if (*lookup_text(lookup, after_slashes(lookup, end))) {
        end_lookup(lookup, LOOKUP_UNSURE);
        return;
    }
    *lookup_text(lookup, end) = 0;
    lookup->end = end;
    end_lookup(lookup, LOOKUP_ABSENT);
}

INLINE u64 candidate_dentry(struct lookup *lookup)
{
    return ONCE(lookup->link) - AT_DENTRY_CHAIN;
}

INLINE void try_next_candidate(struct lookup *lookup)
{
    ONCE(lookup->link) = read64(ONCE(lookup->link));
    ONCE(lookup->phase) = PHASE_CHAIN;
}

INLINE void step_chain(struct lookup *lookup)
{
    u64 dentry = candidate_dentry(lookup);
    if (!ONCE(lookup->link)) {
        miss_part(lookup);
    } else if (read64(dentry + AT_DENTRY_HASH) != ONCE(lookup->hash_and_length) ||
               read64(dentry + AT_DENTRY_PARENT) != ONCE(lookup->dentry)) {
        try_next_candidate(lookup);
    } else {
        ONCE(lookup->compared) = 0;
        ONCE(lookup->phase) = PHASE_COMPARE;
    }
}

/* Continues from the dentry that was found for the current part. */
INLINE void enter_candidate(struct lookup *lookup)
{
    u64 inode = inode_of(candidate_dentry(lookup));
    if (!inode) {
        miss_part(lookup);
    } else if ((read32(inode + AT_INODE_MODE) & S_IFMT) == S_IFLNK &&
               (ONCE(lookup->flags) & LOOKUP_FOLLOW ||
                *lookup_text(lookup, ONCE(lookup->at) + ONCE(lookup->length)))) {
        ONCE(lookup->phase) = PHASE_SYMLINK;
    } else {
        ONCE(lookup->dentry) = candidate_dentry(lookup);
        pass_part(lookup, PHASE_HASH);
        cross_mounts(lookup);
    }
}

/* Compares the names themselves, since a process can choose a name whose hash collides. */
INLINE void step_compare(struct lookup *lookup)
{
    u64 name = read64(candidate_dentry(lookup) + AT_DENTRY_NAME);
    u64 theirs = read64(name + ONCE(lookup->compared));
    u64 ours = lookup_word(lookup, ONCE(lookup->at) + ONCE(lookup->compared));
    ONCE(lookup->compared) += sizeof(u64);
    if ((ours ^ theirs) & mask_of_part(ours))
        try_next_candidate(lookup);
    else if (ONCE(lookup->compared) >= ONCE(lookup->length))
        enter_candidate(lookup);
}

INLINE void step_to_parent(struct lookup *lookup)
{
    struct walk walk = {.dentry = ONCE(lookup->dentry), .mount = ONCE(lookup->mount)};
    if (walk.dentry != ONCE(lookup->root_dentry) || walk.mount != ONCE(lookup->root_mount)) {
        if (!leave_mount(&walk)) {
            ONCE(lookup->dentry) = read64(walk.dentry + AT_DENTRY_PARENT);
        } else if (!walk.end) { /* the parent of the mount point is the next step */
            ONCE(lookup->dentry) = walk.dentry;
            ONCE(lookup->mount) = walk.mount;
            return;
        }
    }
    cross_mounts(lookup);
}

INLINE void step_mounts(struct lookup *lookup)
{
    u64 child = ONCE(lookup->link) - AT_MOUNT_SIBLING;
    if (ONCE(lookup->link) == ONCE(lookup->mount) + AT_MOUNT_CHILDREN) {
        ONCE(lookup->phase) = PHASE_HASH;
    } else if (read64(child + AT_MOUNT_POINT) != ONCE(lookup->dentry)) {
        ONCE(lookup->link) = read64(ONCE(lookup->link));
    } else {
        ONCE(lookup->mount) = child;
        ONCE(lookup->dentry) = read64(child + AT_MOUNT_ROOT);
        cross_mounts(lookup);
    }
}

/* Runs several phases in one step where it can, so that a short part needs only one. */
INLINE void step_lookup(struct lookup *lookup)
{
    if (ONCE(lookup->phase) == PHASE_HASH)
        step_hash(lookup);
    if (ONCE(lookup->phase) == PHASE_CHAIN)
        step_chain(lookup);
    if (ONCE(lookup->phase) == PHASE_COMPARE)
        step_compare(lookup);
    else if (ONCE(lookup->phase) == PHASE_UP)
        step_to_parent(lookup);
    else if (ONCE(lookup->phase) == PHASE_MOUNTS)
        step_mounts(lookup);
}

/* Prepends a number to the remaining text. */
INLINE void prepend_number(struct lookup *lookup, u64 number)
{
#pragma nounroll
    for (int i = 0; i < PID_DIGITS && number; i++, number /= 10)
        *lookup_text(lookup, --ONCE(lookup->at)) = '0' + number % 10;
}

/* Follows /proc/self, /proc/thread-self, or a link that stands for a file of a process. */
INLINE void follow_proc_link(struct lookup *lookup)
{
    u64 name = name_word(candidate_dentry(lookup));
    if (name != NAME_SELF && name != NAME_THREAD_S) {
        u64 path = magic_link_path(candidate_dentry(lookup));
        if (!read64(path + AT_PATH_DENTRY)) {
            end_lookup(lookup, LOOKUP_UNSURE);
            return;
        }
        move_to_path(lookup, path);
        pass_part(lookup, PHASE_HASH);
        return;
    }
    ONCE(lookup->at) += ONCE(lookup->length);
    if (name == NAME_THREAD_S) {
        u64 between = NAME_SLASH_TASK, size = sizeof("/task/") - 1;
        prepend_number(lookup, number_in_proc(bpf_get_current_task(), ONCE(lookup->dentry)));
        ONCE(lookup->at) -= size;
        bpf_probe_read_kernel(lookup_remainder(lookup), size, &between);
    }
    u64 leader = read64(bpf_get_current_task() + AT_TASK_LEADER);
    prepend_number(lookup, number_in_proc(leader, ONCE(lookup->dentry)));
    begin_text(lookup);
}

/* Puts the text of the link that was found in place of the current part. */
INLINE void follow_link(struct lookup *lookup)
{
    u64 inode = inode_of(backing_dentry(candidate_dentry(lookup)));
    u64 text = link_text(inode), size = read64(inode + AT_INODE_SIZE);
    u64 end = ONCE(lookup->at) + ONCE(lookup->length);
    /* Check the last byte and the NUL first, so that a bad address does not spoil the name. */
    u16 ending;
    bpf_probe_read_kernel(&ending, sizeof(ending), (void *)(text + size - 1));
    if (!ending || ending >> 8 || size >= LOOKUP_LINK_BYTES || size + NAME_BYTES > end) {
        end_lookup(lookup, LOOKUP_UNSURE);
        return;
    }
    ONCE(lookup->at) = end - size;
    OPAQUE(size);
    bpf_probe_read_kernel(lookup_remainder(lookup), size % LOOKUP_LINK_BYTES, (void *)text);
    begin_text(lookup);
}

INLINE bool end_name(struct lookup *lookup, s64 size)
{
    lookup->end = PATH_BYTES + (size > 0 ? size - 1 : 0);
    return size > 0;
}

/* Reads the name to look up from the process's memory. False if it cannot be read. */
INLINE bool read_user_name(struct lookup *lookup, u64 name)
{
    return end_name(lookup, read_user_text(lookup->text + PATH_BYTES, PATH_BYTES, name));
}

/* Reads the name to look up from the kernel's memory. False if it cannot be read. */
INLINE bool read_kernel_name(struct lookup *lookup, u64 name)
{
    char *text = lookup->text + PATH_BYTES;
    return end_name(lookup, bpf_probe_read_kernel_str(text, PATH_BYTES, (void *)name));
}

/*
 * Starts to look up the name that was read, for the current thread. `start` is the address of the
 * `struct path` that a relative name starts from, as from path_of_descriptor(). An empty or
 * unreadable name resolves to `start` itself.
 */
INLINE void begin_lookup(struct lookup *lookup, u64 start, u8 flags)
{
    ONCE(lookup->flags) = flags;
    ONCE(lookup->outcome) = LOOKUP_PENDING;
    ONCE(lookup->at) = PATH_BYTES;
    move_to_path(lookup, flags & LOOKUP_IN_ROOT ? start : root_folder());
    ONCE(lookup->root_mount) = ONCE(lookup->mount);
    ONCE(lookup->root_dentry) = ONCE(lookup->dentry);
    move_to_path(lookup, start);
    begin_text(lookup);
}

/*
 * Does as much of a lookup as the verifier allows in one program. Returns true when it is finished.
 */
INLINE bool continue_lookup(struct lookup *lookup)
{
#pragma nounroll
    for (int round = 0; round < LOOKUP_ROUNDS; round++) {
#pragma nounroll
        for (int step = 0; step < LOOKUP_STEPS && ONCE(lookup->phase) < PHASE_SYMLINK; step++)
            step_lookup(lookup);
        if (ONCE(lookup->phase) != PHASE_SYMLINK)
            continue;
        if (filesystem_magic(inode_of(candidate_dentry(lookup))) == PROC_MAGIC)
            follow_proc_link(lookup);
        else
            follow_link(lookup);
    }
    return ONCE(lookup->phase) == PHASE_DONE;
}

/* Ends a lookup that has run out of tail calls, keeping its partial result. */
INLINE void give_up_lookup(struct lookup *lookup)
{
    if (ONCE(lookup->phase) == PHASE_UP) { /* put back the `..` that was read but not applied */
        ONCE(lookup->at) -= sizeof("../") - 1;
        __builtin_memcpy(lookup_remainder(lookup), "../", sizeof("../") - 1);
    }
    end_lookup(lookup, LOOKUP_UNSURE);
}

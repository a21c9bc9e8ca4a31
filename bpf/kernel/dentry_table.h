/*
 * The kernel's hash table of dentries, which finds a folder's child in a step or two however large
 * the folder is. The daemon may not be allowed to read kallsyms, so the table's address is worked
 * out from dentries that are in it.
 */
#pragma once
#include "files.h"

#define GOLDEN_RATIO_64 0x61c8864680b583ebULL
#define BUCKET_LOCK 1ULL
/* Two buckets that are closer than this would fit more than one value of `shift`. */
#define MIN_BUCKET_DISTANCE 16

struct dentry_table {
    u64 buckets; /* 0 until it is found */
    u64 shift;
};

BPF_ARRAY(dentry_tables, struct dentry_table, 1);

INLINE struct dentry_table *dentry_table(void)
{
    u32 only = 0;
    return dentry_tables.lookup(&only);
}

/*
 * Finds the table from two open files. Their dentries must be first in their buckets, as new
 * dentries are. Each then points back to its bucket, and the distance between the buckets gives the
 * shift.
 */
INLINE bool find_dentry_table(u64 fd, u64 other_fd)
{
    struct dentry_table *table = dentry_table();
    u64 one = read64(file_of_descriptor(fd) + AT_FILE_DENTRY);
    u64 other = read64(file_of_descriptor(other_fd) + AT_FILE_DENTRY);
    u64 hash = read32(one + AT_DENTRY_HASH), other_hash = read32(other + AT_DENTRY_HASH);
    u64 bucket = read64(one + AT_DENTRY_CHAIN_BACK);
    u64 distance = (s64)(read64(other + AT_DENTRY_CHAIN_BACK) - bucket) >> 3; /* in buckets */
    if (!table || distance + MIN_BUCKET_DISTANCE <= 2 * MIN_BUCKET_DISTANCE)
        return false;
#pragma nounroll
    for (u64 shift = 0; shift < 32; shift++) {
        if ((other_hash >> shift) - (hash >> shift) == distance) {
            table->shift = shift;
            table->buckets = bucket - (hash >> shift) * sizeof(u64);
            return true;
        }
    }
    return false;
}

/* The kernel's full_name_hash(), a word at a time. */
struct name_hash {
    u64 x;
    u64 y;
};

INLINE void begin_name_hash(struct name_hash *hash, u64 folder)
{
    hash->x = 0;
#ifdef AT_DENTRY_SEED
    hash->y = read64(folder + AT_DENTRY_SEED);
#else
    hash->y = folder;
#endif
}

INLINE u64 rotate_left(u64 word, u64 bits)
{
    return word << bits | word >> (64 - bits);
}

/* Adds eight bytes of a name. */
INLINE void mix_name_hash(struct name_hash *hash, u64 word)
{
    u64 x = hash->x ^ word, y = hash->y ^ x;
    hash->x = rotate_left(x, 12) + y;
    hash->y = rotate_left(y, 45) * 9;
}

/* The hash of a name, given its last bytes, of which there are fewer than eight. */
INLINE u32 end_name_hash(struct name_hash *hash, u64 rest)
{
    return (hash->y ^ (hash->x ^ rest) * GOLDEN_RATIO_64) * GOLDEN_RATIO_64 >> 32;
}

/* The first link of the chain that has the dentries with this hash, or 0. */
INLINE u64 chain_of_hash(u64 hash)
{
    struct dentry_table *table = dentry_table();
    if (!table)
        return 0;
    return read64(table->buckets + (hash >> table->shift % 32) * sizeof(u64)) & ~BUCKET_LOCK;
}

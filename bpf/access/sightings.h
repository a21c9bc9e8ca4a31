/*
 * The cache of sightings. A sighting is an access that was sent to the daemon, and is cached so
 * that repeats are not sent. If it is evicted, the only effect is that it is sent again.
 *
 * A workload's salt selects the pages that it can use, at most a sixteenth of the cache. That
 * limits how many entries of other workloads it can evict. The unit is a whole page, since reaching
 * a page costs more than searching a bucket.
 *
 * An access has up to three entries: one keyed by the kernel addresses of its file, which the fast
 * path can check directly; one keyed by its text; and one that the daemon sets for all similar
 * files in a folder.
 */
#pragma once
#include "../report/reserve.h"

/* That is 16,384 entries. Past that, a workload's new entries evict its older ones. */
#define PAGES_OF_A_WORKLOAD 32
#define BUCKETS_IN_A_PAGE (4096 / sizeof(struct bucket))
#define SIGHTING_REPEATS ((1ULL << SIGHTING_TAG_SHIFT) - 1)
/*
 * The low bits of an entry that is keyed by kernel addresses. The second is for a file that counts
 * in bursts. No repeat count reaches these values.
 */
#define SIGHTING_BY_ADDRESS (SIGHTING_REPEATS & ~SIGHTING_COUNTS)
#define SIGHTING_OF_DATA (SIGHTING_BY_ADDRESS - 2)
#define ODDS_AGAINST_EVICTION 256

struct bucket {
    u64 ways[SIGHTING_WAYS];
};

BPF_F_TABLE("array", u32, struct bucket, sightings, SIZED_AT_LOAD, MAPPED);

/* The bucket for `key`, which must be a hash that was seeded with `salt`. */
INLINE u32 bucket_index(u64 salt, u64 key)
{
    u64 mixed = salt * TRIGRAM_MULTIPLIER, first = mixed >> 48;
    u64 stride = mixed >> 32 | 1; /* odd, so that no page is chosen twice */
    u64 page = first + key / BUCKETS_IN_A_PAGE % PAGES_OF_A_WORKLOAD * stride;
    return (page * BUCKETS_IN_A_PAGE + key % BUCKETS_IN_A_PAGE) & (OPTION(OPTION_BUCKETS) - 1);
}

INLINE u64 tag_of(u64 key)
{
    return (key | 1ULL << 63) & ~SIGHTING_REPEATS;
}

INLINE u64 *find_sighting(u64 salt, u64 key)
{
    u32 index = bucket_index(salt, key);
    struct bucket *bucket = sightings.lookup(&index);
    if (!bucket)
        return NULL;
#pragma unroll
    for (u32 way = 0; way < SIGHTING_WAYS; way++)
        if ((bucket->ways[way] & ~SIGHTING_REPEATS) == tag_of(key))
            return &bucket->ways[way];
    return NULL;
}

/*
 * Chooses an entry for a key: a free one, or else a random one, so that two keys do not keep
 * evicting each other.
 */
INLINE void choose_mark(struct mark *mark, u64 salt, u64 key)
{
    u32 index = bucket_index(salt, key), way = bpf_get_prandom_u32() % SIGHTING_WAYS;
    struct bucket *bucket = sightings.lookup(&index);
    ONCE(mark->index) = index * SIGHTING_WAYS + way;
#pragma unroll
    for (way = 0; way < SIGHTING_WAYS; way++)
        if (bucket && !bucket->ways[way])
            ONCE(mark->index) = index * SIGHTING_WAYS + way;
    mark->tag = tag_of(key);
}

INLINE u64 *marked_way(struct mark *mark)
{
    u32 index = ONCE(mark->index) / SIGHTING_WAYS;
    struct bucket *bucket = sightings.lookup(&index);
    return bucket ? &bucket->ways[ONCE(mark->index) % SIGHTING_WAYS] : NULL;
}

INLINE void set_mark(struct mark *mark, u64 value)
{
    u64 *way = marked_way(mark);
    if (way)
        *way = value;
}

/*
 * Adds an entry keyed by a file's kernel addresses. Losing such an entry costs only a path walk,
 * while losing another kind costs an event and a recording. So it evicts the other kinds only
 * rarely, just often enough to clear out unused ones.
 */
INLINE void remember_addresses(u64 salt, u64 key, bool is_data)
{
    struct mark mark;
    if (!key || find_sighting(salt, key))
        return;
    choose_mark(&mark, salt, key);
    u64 *way = marked_way(&mark);
    if (!way)
        return;
    bool is_cheap = !*way || (*way & SIGHTING_REPEATS) >= SIGHTING_OF_DATA;
    if (is_cheap || !(bpf_get_prandom_u32() % ODDS_AGAINST_EVICTION))
        *way = mark.tag | (is_data ? SIGHTING_OF_DATA : SIGHTING_BY_ADDRESS);
}

/*
 * Counts a repeat of a cached access that may be outside its baseline. False if the entry does not
 * count repeats.
 */
INLINE bool count_repeat(u64 *sighting)
{
    u64 value = ONCE(*sighting);
    if (!(value & SIGHTING_COUNTS))
        return false;
    if ((value & SIGHTING_REPEATS) < SIGHTING_REPEATS / 2)
        ADD(*sighting, 2);
    u32 zero = 0;
    struct control *control = control_map.lookup(&zero);
    if (control && !control->access.repeated) /* avoid writing a cache line that all CPUs read */
        control->access.repeated = true;
    return true;
}

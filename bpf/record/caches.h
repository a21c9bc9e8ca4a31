/*
 * Records collect in a cache for their CPU, and go to the ring buffer a chunk at a time. The daemon
 * empties the caches of idle CPUs. So each cache has a lock, and a CPU has a second one to use
 * while the first is locked. Positions are kept in the cache, so that the verifier does not track
 * each possible value.
 */
#pragma once
#include "recordings.h"

#define CACHE_FULL 4096
#define NO_WAKEUP 1
#define FORCE_WAKEUP 2

AS_BYTES(cache);
BPF_F_TABLE("array", u32, struct cache_bytes, caches, SIZED_AT_LOAD, MAPPED);
BPF_RINGBUF_OUTPUT(record_ring, 1); /* sized at load */

INLINE struct cache *lock_cache(u32 index)
{
    struct cache *cache = (struct cache *)caches.lookup(&index);
    return cache && !__sync_val_compare_and_swap(&cache->lock, 0, 1) ? cache : NULL;
}

INLINE void unlock_cache(struct cache *cache)
{
    keep_order(); /* so that whoever locks it next finds all its records */
    ONCE(cache->lock) = 0;
}

INLINE void lose_records(struct env *env, struct recording *recording, u64 count)
{
    ADD(env->counters->records_lost, count);
    if (recording)
        ADD(recording->lost, count);
}

/* Sends a cache's chunk to the ring. The daemon polls, and is seldom woken. */
INLINE void flush_cache(struct env *env, struct cache *cache)
{
    struct chunk *chunk = &cache->chunk;
    u64 size = ONCE(chunk->length);
    if (!size)
        return;
    struct recording *recording = find_recording(env, chunk->tag);
    chunk->lost = recording && recording->lost ? __sync_lock_test_and_set(&recording->lost, 0) : 0;
    if (recording)
        charge(recording, size);
    size += sizeof(*chunk);
    u64 sent = fetch_add(&env->control->record.ring_bytes, size);
    u64 flags = sent / WAKE_BYTES != (sent + size) / WAKE_BYTES ? FORCE_WAKEUP : NO_WAKEUP;
    OPAQUE(size);
    if (size > sizeof(*chunk) + CACHE_BYTES + PATH_BYTES ||
        record_ring.ringbuf_output(chunk, size, flags)) {
        lose_records(env, recording, chunk->records);
        if (recording)
            ADD(recording->lost, chunk->lost);
    }
    chunk->length = chunk->records = cache->weight = cache->last_tid = 0;
}

INLINE u8 *cursor(struct cache *cache)
{
    return cache->data + ONCE(cache->chunk.length) % CACHE_BYTES;
}

INLINE void advance(struct cache *cache, u64 bytes)
{
    ONCE(cache->chunk.length) += bytes;
}

/* Writes a number in the fewest of 1, 2, 4 and 8 bytes; two bits in the record's head say which. */
INLINE void put_number(struct cache *cache, s64 value)
{
    u64 magnitude = value ^ value >> 63;
    u64 width = ((0x7f - magnitude) >> 63) + ((0x7fff - magnitude) >> 63);
    OPAQUE(magnitude); /* or the compiler makes branches of these, which the verifier multiplies */
    width += (0x7fffffff - magnitude) >> 63;
    *(s64 *)cursor(cache) = value;
    advance(cache, 1ULL << width);
    *(u16 *)(cache->data + ONCE(cache->widths_at) % CACHE_BYTES) |= width << ONCE(cache->field);
    ONCE(cache->field) += 2;
}

/*
 * Finishes a text whose bytes are already at text_place(), by writing its two-byte length in front.
 * A length of -1 means no text.
 */
INLINE void close_text(struct cache *cache, s64 length)
{
    *(s16 *)cursor(cache) = length < 0 ? -1 : length;
    advance(cache, sizeof(s16) + (length < 0 ? 0 : length));
}

/* Where the bytes of a text go, before close_text() is told their length. */
INLINE u8 *text_place(struct cache *cache)
{
    return cursor(cache) + sizeof(s16);
}

INLINE void begin_record(struct cache *cache, u64 head, u64 now, s64 result)
{
    u32 tid = current_tid(), changed = tid != cache->last_tid;
    if (!cache->chunk.length)
        cache->last_time = cache->chunk.time = now;
    *(u64 *)cursor(cache) = head | (changed ? RECORD_HAS_TID : 0) | (u64)tid << 32;
    cache->widths_at = cache->chunk.length + sizeof(u16);
    cache->field = 0;
    advance(cache, changed ? sizeof(u64) : sizeof(u32));
    put_number(cache, now - cache->last_time);
    put_number(cache, result);
    cache->last_time = now;
    cache->last_tid = tid;
}

/* Locks and returns one of this CPU's caches, after sending any records of another recording. */
INLINE struct cache *open_cache(struct env *env, u32 tag, u32 preferred)
{
    struct cache *cache = NULL;
#pragma nounroll
    for (u32 i = 0; i < 4 && !cache; i++)
        cache = lock_cache(bpf_get_smp_processor_id() * 2 + (preferred + i) % 2);
    if (cache && cache->chunk.tag != tag) {
        flush_cache(env, cache);
        cache->chunk.tag = tag;
    }
    return cache;
}

/* Counts the record just written, sends the chunk if it is full or urgent, and unlocks. */
INLINE void close_cache(struct env *env, struct cache *cache, u32 weight)
{
    cache->chunk.records++;
    cache->weight += weight;
    if (cache->weight >= RECORD_URGENT || cache->chunk.length >= CACHE_FULL)
        flush_cache(env, cache);
    unlock_cache(cache);
}

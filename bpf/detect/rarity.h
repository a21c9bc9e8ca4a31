/* The second signal's counters and frame, as in ebph/model/rarity.py. */
#pragma once
#include "../kernel/compiler.h"

_Static_assert(TRIGRAM_SLOTS == 2 * TRIGRAM_BYTES, "two counters a byte");

#define COUNTER_TRIES 4

INLINE u64 trigram_slot(struct window *window, u64 call)
{
    u64 key = call | (u64)window->calls[0] << 16 | (u64)window->calls[1] << 32;
    return (key * TRIGRAM_MULTIPLIER >> 32) * TRIGRAM_SLOTS >> 32;
}

INLINE bool is_rare(struct block *profile, u64 slot)
{
    u64 at = slot / 2;
    OPAQUE(at);
    return at < TRIGRAM_BYTES && (profile->trigrams[at] >> slot % 2 * 4 & 15) < TRIGRAM_COMMON;
}

/* Sixteen counters share a word. A sighting that loses every race for it is not counted. */
INLINE void count_trigram(struct block *profile, u64 slot)
{
    u64 at = slot / 16, shift = slot % 16 * 4;
    OPAQUE(at);
    if (at >= TRIGRAM_BYTES / sizeof(u64))
        return;
    u64 *word = (u64 *)profile->trigrams + at;
#pragma nounroll
    for (int i = 0; i < COUNTER_TRIES; i++) {
        u64 old = ONCE(*word);
        if ((old >> shift & 15) >= TRIGRAM_COMMON ||
            __sync_val_compare_and_swap(word, old, old + (1ULL << shift)) == old)
            break;
    }
}

/* Moves the frame on by some calls that were not rare. For quiet calls, flush() does it late. */
INLINE void slide_rare_frame(struct thread *thread, u64 calls)
{
    u64 newer = thread->detect.rare_frame[0], older = thread->detect.rare_frame[1],
        shift = calls % 64;
    thread->detect.rare_frame[0] = calls < 64 ? newer << shift : 0;
    thread->detect.rare_frame[1] = calls < 64    ? older << shift | newer >> 1 >> (63 - shift)
                                   : calls < 128 ? newer << shift
                                                 : 0;
}

/* How many of the thread's last 128 calls were rare. */
INLINE u32 rare_count(struct thread *thread)
{
    return __builtin_popcountll(thread->detect.rare_frame[0]) +
           __builtin_popcountll(thread->detect.rare_frame[1]);
}

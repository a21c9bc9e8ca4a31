/* The second signal's counters and frame, as in ebph/model/rarity.py. */
#pragma once
#include "frames.h"
#include "pairs.h"

_Static_assert(TRIGRAM_SLOTS == 2 * TRIGRAM_BYTES, "two counters a byte");
_Static_assert(TRIGRAM_BYTES <= 2 * PAGE_BYTES, "they take the `pairs` of a block");

#define COUNTER_TRIES 4

INLINE u64 trigram_slot(struct window *window, u64 call)
{
    u64 key = call | (u64)window->calls[0] << 16 | (u64)window->calls[1] << 32;
    return (key * TRIGRAM_MULTIPLIER >> 32) * TRIGRAM_SLOTS >> 32;
}

/* The word that has a counter, with fifteen others; NULL if the profile has counted nothing. */
INLINE u64 *trigram_word(struct block *profile, u64 slot)
{
    struct block *page = overflow_page(profile, TRIGRAM_PAGE);
    u64 at = slot / 16;
    OPAQUE(at);
    return page && at < TRIGRAM_BYTES / sizeof(u64) ? (u64 *)page->pairs + at : NULL;
}

INLINE u64 counter_in(u64 word, u64 slot)
{
    return word >> slot % 16 * 4 & 15;
}

INLINE bool is_rare(u64 *word, u64 slot)
{
    return !word || counter_in(ONCE(*word), slot) < TRIGRAM_COMMON;
}

/* Raises a counter, unless it has reached TRIGRAM_COMMON. It gives up after losing a few races. */
INLINE void raise_counter(u64 *word, u64 slot)
{
#pragma nounroll
    for (int i = 0; i < COUNTER_TRIES; i++) {
        u64 old = ONCE(*word);
        if (counter_in(old, slot) >= TRIGRAM_COMMON ||
            __sync_val_compare_and_swap(word, old, old + (1ULL << slot % 16 * 4)) == old)
            break;
    }
}

/* Counts a trigram. A profile's first one takes a block for the counters. */
INLINE void count_trigram(struct env *env, struct block *profile, u64 slot)
{
    take_page(env, profile, TRIGRAM_PAGE);
    u64 *word = trigram_word(profile, slot);
    if (word)
        raise_counter(word, slot);
    else
        COUNT(env, pairs_refused);
}

/*
 * How many of a thread's last 128 calls must be rare for a finding. It is above 128 while the
 * profile has counted too few trigrams.
 */
INLINE u64 rare_calls_for_finding(struct env *env, struct block *profile)
{
    bool is_evident = profile->head.trigram_count >= RARITY_EVIDENT_AFTER;
    return (is_evident ? env->control->detect.rarity_limit : FRAME_CALLS) + 1;
}

/*
 * Applies the second signal to a call on the fast path. False, with nothing changed, if it is a
 * finding or needs a block.
 */
INLINE bool check_rarity_fast(struct thread_hot *hot, struct block *profile, u64 call)
{
    u64 slot = trigram_slot(&hot->window, call), *word = trigram_word(profile, slot);
    if (likely(!is_rare(word, slot))) {
        push_call(hot->rare_frame, 0);
    } else if (hot->set == SET_TRAIN) {
        if (!word)
            return false;
        raise_counter(word, slot);
        push_call(hot->rare_frame, 0);
    } else {
        u64 after[2] = {hot->rare_frame[0], hot->rare_frame[1]};
        push_call(after, 1);
        if (hot->rarity <= FRAME_CALLS && marked_calls(after) >= hot->rarity)
            return false;
        hot->rare_frame[0] = after[0];
        hot->rare_frame[1] = after[1];
    }
    return true;
}

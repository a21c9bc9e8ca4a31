/*
 * A profile's sets of pairs: check, learn, copy. Nothing here takes a lock. An id or an overflow
 * page is claimed once with compare-and-swap and never moves, and pairs are set with an atomic OR.
 */
#pragma once
#include "../core/blocks.h"

enum set {
    SET_TRAIN,
    SET_TEST,
};

/* Id 0 stands for a call that the profile has never seen; its row and column stay empty. */
INLINE u64 id_of(struct block *profile, u64 call)
{
    OPAQUE(call);
    return call < CALL_CODES ? profile->ids[call] : 0;
}

/* Where the pair of two ids is within its page. */
INLINE u64 cell(u64 row, u64 column)
{
    u64 at = row * PAGE_SIDE + column % PAGE_SIDE;
    OPAQUE(at);
    return at % PAGE_BYTES;
}

/* Which square of the grid has the pair of two ids. */
INLINE u64 square(u64 row, u64 column)
{
    return row / PAGE_SIDE * GRID_SIDE + column / PAGE_SIDE;
}

/* The block at an index of a profile's `pages`, or NULL if there is none yet. */
INLINE struct block *overflow_page(struct block *profile, u64 place)
{
    u32 index = ONCE(profile->pages[place]);
    return index ? block_at(index) : NULL;
}

/* The block whose `pairs` are the page for a square of the grid, or NULL if there is none yet. */
INLINE struct block *page_at(struct block *profile, u64 square)
{
    OPAQUE(square);
    if (!square)
        return profile;
    return square < GRID_PAGES ? overflow_page(profile, square) : NULL;
}

/* The pairs of `call` that the set lacks, as a bit for each distance. */
INLINE u64 missing_pairs(struct block *profile, u64 set, struct window *window, u64 call)
{
    u64 row = id_of(profile, call), missing = 0;
    OPAQUE(set);
#pragma nounroll
    for (int i = 0; i < WINDOW_CALLS; i++) {
        u64 earlier = window->calls[i];
        if (!earlier)
            break;
        u64 column = id_of(profile, earlier);
        struct block *page = page_at(profile, square(row, column));
        missing |= ~(page ? page->pairs[set & 1][cell(row, column)] : 0) & 1 << i;
    }
    return missing;
}

/* Whether a set has any pair in a row, within the page that is `across` squares from the left. */
INLINE bool row_has_pairs(struct block *profile, u64 set, u64 row, u64 across)
{
    struct block *page = page_at(profile, square(row, across * PAGE_SIDE));
    if (!page)
        return false;
    OPAQUE(row);
    OPAQUE(set);
    u64 *words = (u64 *)&page->pairs[set & 1][row % PAGE_SIDE * PAGE_SIDE], pairs = 0;
#pragma unroll
    for (u32 i = 0; i < PAGE_SIDE / sizeof(u64); i++)
        pairs |= words[i];
    return pairs;
}

/* Whether a set has no pair that ends in `call`. */
INLINE bool is_new_call(struct block *profile, u64 set, u64 call)
{
    u64 row = id_of(profile, call);
#pragma nounroll
    for (u64 across = 0; across < GRID_SIDE; across++)
        if (row_has_pairs(profile, set, row, across))
            return false;
    return true;
}

/* Whether the profile's first page has every pair of `call`: the fast path's whole check. */
INLINE bool in_first_page(struct block *profile, u64 set, struct window *window, u64 call)
{
    u64 row = id_of(profile, call);
    OPAQUE(row);
    if (row >= PAGE_SIDE)
        return false;
    u8 *distances = &profile->pairs[set & 1][row * PAGE_SIDE];
#pragma unroll
    for (int i = 0; i < WINDOW_CALLS; i++) {
        u64 earlier = window->calls[i];
        if (unlikely(earlier >= CALL_CODES))
            return false;
        u64 column = profile->ids[earlier];
        if (unlikely(column >= PAGE_SIDE))
            return false;
        if (unlikely(!(distances[column] & 1 << i)))
            return !earlier;
    }
    return true;
}

/*
 * Stores `value` in one field of a word unless another CPU has already filled it, and returns the
 * field's value. Each of a word's four fields is written once, so four tries are enough.
 */
INLINE u64 claim(u64 *word, u64 shift, u64 mask, u64 value)
{
#pragma nounroll
    for (int i = 0; i < 4; i++) {
        u64 old = ONCE(*word);
        if (old >> shift & mask ||
            __sync_val_compare_and_swap(word, old, old | value << shift) == old)
            break;
    }
    return ONCE(*word) >> shift & mask;
}

/* The id of `call`, assigned now if it has none. 0 if no id is left. */
INLINE u64 give_id(struct block *profile, u64 call)
{
    u64 id = id_of(profile, call), word = call / 4;
    OPAQUE(word);
    if (id || word >= CALL_CODES / 4)
        return id;
    id = fetch_add(&profile->head.last_id, 1) + 1;
    if (id >= CALL_CODES)
        return 0;
    return claim((u64 *)profile->ids + word, call % 4 * 16, 0xffff, id);
}

/* Allocates a block for an index of a profile's `pages`, unless it has one or no block is free. */
INLINE void take_page(struct env *env, struct block *profile, u64 place)
{
    u64 word = place / 2;
    OPAQUE(word);
    if (word >= GRID_PAGES / 2)
        return;
    u64 *slot = (u64 *)profile->pages + word, shift = place % 2 * 32;
    if (!(u32)(ONCE(*slot) >> shift)) {
        u32 index = take_block(env);
        if (index && claim(slot, shift, 0xffffffff, index) != index)
            return_block(env, index);
    }
}

/* The page for a square of the grid, allocated now if it has none. NULL if no block is free. */
INLINE struct block *give_page(struct env *env, struct block *profile, u64 square)
{
    if (square)
        take_page(env, profile, square);
    return page_at(profile, square);
}

/* Adds a pair to a set, given the ids of its calls, and returns 1 if it was new there. */
INLINE u64 add_pair(struct env *env, struct block *profile, enum set set, u64 row, u64 column,
                    u64 distance)
{
    struct block *page = row && column ? give_page(env, profile, square(row, column)) : NULL;
    if (!page) {
        COUNT(env, pairs_refused);
        return 0;
    }
    u64 at = cell(row, column), shift = at % 8 * 8 + distance - 1;
    u64 *word = (u64 *)page->pairs[set] + at / 8;
    u64 added = ~__sync_fetch_and_or(word, 1ULL << shift) >> shift & 1;
    ADD(*(set == SET_TRAIN ? &profile->head.train_size : &profile->head.test_size), added);
    return added;
}

/*
 * Adds the pairs of `call` to the training set, and marks in `learnt` those that were new to it.
 * `learnt` is in a map: in a register, the verifier would track each of its 256 values.
 */
INLINE void learn_pairs(struct env *env, struct block *profile, struct window *window, u64 call,
                        u8 *learnt)
{
    u64 row = give_id(profile, call);
#pragma nounroll
    for (int i = 0; i < WINDOW_CALLS; i++) {
        u64 earlier = window->calls[i];
        if (!earlier)
            break;
        u64 added = add_pair(env, profile, SET_TRAIN, row, give_id(profile, earlier), i + 1);
        ONCE(*learnt) |= added << i;
    }
}

/* Makes the set `to` a copy of the profile's other set. */
INLINE void copy_set(struct block *profile, u64 to)
{
    OPAQUE(to);
    to &= 1;
    u64 from = 1 - to;
    OPAQUE(from);
#pragma nounroll
    for (u64 i = 0; i < GRID_PAGES; i++) {
        struct block *page = page_at(profile, i);
        if (page)
            bpf_probe_read_kernel(page->pairs[to], PAGE_BYTES, page->pairs[from & 1]);
    }
    if (to == SET_TEST)
        profile->head.test_size = profile->head.train_size;
    else
        profile->head.train_size = profile->head.test_size;
}

/* Empties both sets and the trigrams. Ids and pages stay, since other CPUs may be using them. */
INLINE void clear_sets(struct block *profile)
{
#pragma nounroll
    for (u64 i = 0; i < GRID_PAGES; i++) {
        struct block *page = overflow_page(profile, i);
        if (page) /* a read that fails zeroes its destination */
            bpf_probe_read_kernel(page->pairs, sizeof(page->pairs), NULL);
    }
    bpf_probe_read_kernel(profile->pairs, sizeof(profile->pairs), NULL);
    profile->head.train_size = profile->head.test_size = profile->head.trigram_count = 0;
}

/*
 * Copies a profile's sets into one that is not in use yet. The ids are copied last, so that every
 * pair in the copied pages has its ids.
 */
INLINE bool clone_sets(struct env *env, struct block *to, struct block *from)
{
    bpf_probe_read_kernel(to->pairs, sizeof(to->pairs), from->pairs);
#pragma nounroll
    for (u64 i = 0; i < GRID_PAGES; i++) {
        struct block *source = overflow_page(from, i);
        if (!source)
            continue;
        to->pages[i] = take_block(env);
        struct block *page = overflow_page(to, i);
        if (!page)
            return false;
        bpf_probe_read_kernel(page->pairs, sizeof(page->pairs), source->pairs);
    }
    keep_order(); /* or the ids could be read first, and be older than the pages */
    bpf_probe_read_kernel(to->ids, sizeof(to->ids), from->ids);
    to->head.trigram_count = from->head.trigram_count;
    to->head.last_id = from->head.last_id;
    to->head.train_size = from->head.train_size;
    to->head.test_size = from->head.test_size;
    return true;
}

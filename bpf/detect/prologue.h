/*
 * The window at the first call of a program that was run through its loader.
 *
 * The profile from direct runs includes the loader's calls. glibc's loader ends with the same calls
 * in both cases, so the window is kept, and each call is judged as in a direct run. But a loader's
 * options change those last calls, and musl's always differ. That must not cause anomalies.
 */
#pragma once
#include "pairs.h"
#include "../core/window.h"

/* Whether a set has `call` after `earlier` at any distance. */
INLINE bool ever_follows(struct block *profile, u64 set, u64 call, u64 earlier)
{
    u64 row = id_of(profile, call), column = id_of(profile, earlier);
    struct block *page = page_at(profile, square(row, column));
    OPAQUE(set);
    return page && page->pairs[set & 1][cell(row, column)];
}

/*
 * Adjusts the window that the loader left, before the program's first call is checked against it.
 */
INLINE void join_prologue(struct block *profile, u64 set, struct window *window, u64 call)
{
    u64 last = window->calls[0], last_but_one = window->calls[1];
    if (!missing_pairs(profile, set, window, call))
        return;
    /*
     * glibc's loader ends by unmapping ld.so.cache, unless it found every library without the
     * cache.
     */
    if (!missing_pairs(profile, set, window, CODE_MUNMAP)) {
        slide_window(window, CODE_MUNMAP);
        return;
    }
    struct window before __attribute__((aligned(8)));
    copy_window(&before, window);
    unslide_window(&before);
    if (!missing_pairs(profile, set, &before, last))
        return;
    /*
     * These are not the last calls of a direct run. Empty the window, unless the profile has never
     * made the call soon after them or after an exec.
     */
    if (ever_follows(profile, set, call, last) || ever_follows(profile, set, call, last_but_one) ||
        ever_follows(profile, set, call, CODE_EXECVE))
        empty_window(window);
}

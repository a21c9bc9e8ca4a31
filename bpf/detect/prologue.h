/*
 * The window at the first call of a program that was run through its loader.
 *
 * A direct run's profile has the loader's calls too. Those of glibc's end the same way in both
 * cases, so the window is kept, and each call is judged as in a direct run. But a loader's options
 * change that ending, and musl's differs anyway, which must not be held against the program.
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

/* Makes a loader's window the one in which the program's first call is to be judged. */
INLINE void join_prologue(struct block *profile, u64 set, struct window *window, u64 call)
{
    u64 last = window->calls[0], last_but_one = window->calls[1];
    if (!missing_pairs(profile, set, window, call))
        return;
    /* glibc's loader ends by unmapping its cache, unless it found every library without. */
    if (!missing_pairs(profile, set, window, CODE_MUNMAP)) {
        slide_window(window, CODE_MUNMAP);
        return;
    }
    struct window before __attribute__((aligned(8)));
    copy_window(&before, window);
    unslide_window(&before);
    if (!missing_pairs(profile, set, &before, last))
        return;
    /* The ending is not a direct run's. A call that never came near such an ending is still new. */
    if (ever_follows(profile, set, call, last) || ever_follows(profile, set, call, last_but_one) ||
        ever_follows(profile, set, call, CODE_EXECVE))
        empty_window(window);
}

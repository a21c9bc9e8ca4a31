/* A thread's last calls. A window moves as two words. */
#pragma once
#include "../kernel/compiler.h"

typedef u64 __attribute__((may_alias)) window_word;

INLINE void slide_window(struct window *window, u64 call)
{
    window_word *words = (window_word *)window;
    words[1] = words[1] << 16 | words[0] >> 48;
    words[0] = words[0] << 16 | call;
}

/* Takes the newest call out of a window. */
INLINE void unslide_window(struct window *window)
{
    window_word *words = (window_word *)window;
    words[0] = words[0] >> 16 | words[1] << 48;
    words[1] >>= 16;
}

INLINE void empty_window(struct window *window)
{
    ((window_word *)window)[0] = ((window_word *)window)[1] = 0;
}

INLINE void copy_window(struct window *to, struct window *from)
{
    ((window_word *)to)[0] = ((window_word *)from)[0];
    ((window_word *)to)[1] = ((window_word *)from)[1];
}

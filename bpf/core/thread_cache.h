/*
 * A hash lookup is a function call, and on kernels with hardened returns that is half the cost of
 * the fast path. So a thread takes the array slot that its ID maps to, if that is free, and keeps
 * the fast path's fields there. It releases the slot before it does anything else.
 *
 * Only its own thread reads a slot's fields, and the scheduler keeps a thread's writes in order
 * when it moves to another CPU. So memory order matters only when a slot changes owner: it is taken
 * by compare-and-swap, which is a barrier, and released after a barrier.
 */
#pragma once
#include "threads.h"
#include "window.h"

struct cached_thread {
    struct thread_hot hot;
    u64 tid; /* 0 while the slot is free */
} __attribute__((aligned(64)));

_Static_assert(sizeof(struct cached_thread) == 64, "one cache line");

/* It is memory-mapped only because that aligns it. */
BPF_F_TABLE("array", u32, struct cached_thread, thread_cache, THREAD_CACHE_SLOTS, MAPPED);

/* The slot that `tid` maps to. Another thread may own it. */
INLINE struct cached_thread *thread_slot(u32 tid)
{
    u32 index = tid % THREAD_CACHE_SLOTS;
    return thread_cache.lookup(&index);
}

/* Puts the current thread in its slot, if that is free and its next call may take the fast path. */
INLINE void cache_thread(struct thread *thread, u32 tid)
{
    struct cached_thread *slot = thread_slot(tid);
    if (slot && !thread->flags && thread->hot.pending < thread->hot.budget && !slot->tid &&
        !__sync_val_compare_and_swap(&slot->tid, 0, tid))
        slot->hot = thread->hot;
}

/*
 * Makes the next call of a cached thread leave the fast path. The thread must not be on that path
 * now.
 */
INLINE void exhaust_cached_budget(u32 tid)
{
    struct cached_thread *slot = thread_slot(tid);
    if (slot && slot->tid == tid)
        slot->hot.budget = 0;
}

/*
 * Removes a thread from the cache, and returns its entry with the cached fields copied back. The
 * thread must not be on the fast path at this moment, so it is normally the current thread.
 */
INLINE struct thread *own_thread(u32 tid)
{
    struct cached_thread *slot = thread_slot(tid);
    struct thread *thread = find_thread(tid);
    if (slot && slot->tid == tid) {
        if (thread) {
            copy_window(&thread->hot.window, &slot->hot.window);
            thread->hot.rare_frame[0] = slot->hot.rare_frame[0];
            thread->hot.rare_frame[1] = slot->hot.rare_frame[1];
            thread->hot.pending = slot->hot.pending;
        }
        keep_order(); /* or the next owner's fields could be read as this thread's */
        slot->tid = 0;
    }
    return thread;
}

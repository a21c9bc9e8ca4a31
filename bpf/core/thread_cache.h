/*
 * A hash lookup is a function call, and where returns are hardened that is half of what a quiet
 * call costs. So a thread takes the slot of an array that its ID falls on, if that is free, and
 * keeps the fields of the straight path there. Anything else that it does gives the slot up first.
 *
 * Only its thread reads a slot's fields, and the scheduler keeps a thread's own writes in order
 * when it moves to another CPU. So order matters only as a slot changes hands: it is taken by a
 * swap, which is a barrier, and given up behind one.
 */
#pragma once
#include "threads.h"
#include "window.h"

struct cached_thread {
    struct thread_hot hot;
    u64 tid; /* 0 while the slot is free */
} __attribute__((aligned(64)));

_Static_assert(sizeof(struct cached_thread) == 64, "one cache line");

/* Mapped only because that aligns it. */
BPF_F_TABLE("array", u32, struct cached_thread, thread_cache, THREAD_CACHE_SLOTS, MAPPED);

/* The slot that `tid` falls on, which another thread may have. */
INLINE struct cached_thread *thread_slot(u32 tid)
{
    u32 index = tid % THREAD_CACHE_SLOTS;
    return thread_cache.lookup(&index);
}

/* Puts the current thread in its slot, if that is free and its next call can be a quiet one. */
INLINE void cache_thread(struct thread *thread, u32 tid)
{
    struct cached_thread *slot = thread_slot(tid);
    if (slot && !thread->flags && thread->hot.pending < thread->hot.budget && !slot->tid &&
        !__sync_val_compare_and_swap(&slot->tid, 0, tid))
        slot->hot = thread->hot;
}

/* Sends the next call of a cached thread, which is not running, off the straight path. */
INLINE void exhaust_cached_budget(u32 tid)
{
    struct cached_thread *slot = thread_slot(tid);
    if (slot && slot->tid == tid)
        slot->hot.budget = 0;
}

/*
 * Takes a thread out of the cache, and returns its entry brought up to date. The thread must not be
 * on the straight path just now, so as a rule it is the current one.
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
        keep_order(); /* or the next thread's fields could be read for this one's */
        slot->tid = 0;
    }
    return thread;
}

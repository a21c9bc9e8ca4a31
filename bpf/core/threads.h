/* The entry that each watched thread has. */
#pragma once
#include "env.h"

BPF_F_TABLE("hash", u32, struct thread, threads, SIZED_AT_LOAD, BPF_F_NO_PREALLOC);

enum thread_flag {
    THREAD_EXECED = 1,
    THREAD_NEWBORN = 2,
    THREAD_SIGNAL_DUE = 4,
    THREAD_IN_HANDLER = 8,
    THREAD_SIGRETURN = 16,
    THREAD_SCRIPT = 32, /* only beside THREAD_EXECED */
};

/* A thread's entry. While the thread is cached, its window and pending calls here are stale. */
INLINE struct thread *find_thread(u32 tid)
{
    return threads.lookup(&tid);
}

/* Gives `tid` a copy of `initial` as its entry, in place of any that it has. */
INLINE struct thread *add_thread(struct env *env, u32 tid, struct thread *initial)
{
    if (threads.update(&tid, initial))
        COUNT(env, threads_refused);
    return find_thread(tid);
}

/* The entry of `tid`, made blank if it has none. */
INLINE struct thread *ensure_thread(struct env *env, u32 tid, u32 pid)
{
    struct thread blank = {.pid = pid, .signals.joined_late = true};
    long error = threads.insert(&tid, &blank);
    if (error && error != -EEXIST)
        COUNT(env, threads_refused);
    return find_thread(tid);
}

/* The entry that each watched thread has. */
#pragma once
#include "env.h"

/*
 * Has `max_threads` entries. Further threads go unwatched until there is room, and count in
 * threads_refused.
 */
BPF_F_TABLE("hash", u32, struct thread, threads, SIZED_AT_LOAD, BPF_F_NO_PREALLOC);
BPF_ARRAY(blank_thread, struct thread, 1);        /* an entry is too large for the stack */
BPF_ARRAY(thread_counts, s64, THREAD_SHARES + 1); /* by share, and then the total */

enum thread_flag {
    THREAD_EXECED = 1,
    THREAD_NEWBORN = 2,
    THREAD_SIGNAL_DUE = 4,
    THREAD_IN_HANDLER = 8,
    THREAD_SIGRETURN = 16,
    THREAD_SCRIPT = 32,     /* only together with THREAD_EXECED */
    THREAD_NEW_ACCESS = 64, /* only in `call.flags`: that call's access may be a finding */
};

enum due {
    DUE_RUN = 1,
    DUE_ROOT = 2,
    DUE_NAMESPACE = 4,
    DUE_EXEC = 8,
};

/* A thread's entry. While the thread is cached, what the fast path writes is stale here. */
INLINE struct thread *find_thread(u32 tid)
{
    return threads.lookup(&tid);
}

/* The quota (share) that a new thread would count toward: 0 for root, or else a hash of the UID. */
INLINE u32 current_share(void)
{
    u32 uid = bpf_get_current_uid_gid();
    return uid ? 1 + uid % (THREAD_SHARES - 1) : 0;
}

/* Changes the number of entries that a share has, and returns the new number. */
INLINE s64 count_threads(u32 share, s64 change)
{
    s64 *count = thread_counts.lookup(&share);
    if (!count)
        return 0;
    ADD(*count, change);
    return ONCE(*count);
}

/* Removes a thread's entry, if it has one. */
INLINE void delete_thread(u32 tid)
{
    struct thread *thread = find_thread(tid);
    if (!thread)
        return;
    u32 share = thread->identity.share;
    if (threads.delete(&tid))
        return;
    count_threads(share, -1);
    count_threads(THREAD_SHARES, -1);
}

/*
 * Returns the entry of `tid`, creating it as a copy of `initial` if there is none.
 *
 * Users other than root cannot fill the table: each must leave one entry free for every eight that
 * it has. Otherwise one user's flood of threads could leave another user's service unwatched.
 */
INLINE struct thread *insert_thread(struct env *env, u32 tid, struct thread *initial, u32 share)
{
    s64 taken = count_threads(THREAD_SHARES, 0) + count_threads(share, 0) / 8ULL;
    bool fits = !share || taken < env->control->scope.max_threads;
    bool inserted = fits && !threads.insert(&tid, initial);
    struct thread *thread = find_thread(tid);
    if (!thread) {
        COUNT(env, threads_refused);
    } else if (inserted) {
        thread->identity.share = share;
        count_threads(share, 1);
        count_threads(THREAD_SHARES, 1);
    }
    return thread;
}

/* Gives `tid` a copy of `initial` as its entry, in place of any that it has. */
INLINE struct thread *add_thread(struct env *env, u32 tid, struct thread *initial)
{
    delete_thread(tid);
    return insert_thread(env, tid, initial, current_share());
}

/* The entry of `tid`, made blank if it has none. */
INLINE struct thread *ensure_thread(struct env *env, u32 tid, u32 pid, u32 share)
{
    u32 zero = 0;
    struct thread *blank = blank_thread.lookup(&zero);
    struct thread *thread = blank ? insert_thread(env, tid, blank, share) : NULL;
    if (thread && !thread->pid) {
        thread->pid = pid;
        thread->signals.joined_late = true;
    }
    return thread;
}

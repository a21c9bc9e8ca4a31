/* Steps that several hooks take, each of which touches more than one feature's part of a thread. */
#pragma once
#include "../core/scope.h"
#include "../core/thread_cache.h"
#include "../detect/budget.h"
#include "../identity/assign.h"
#include "../kernel/calls.h"

/* Forgets where the thread is in its program. The LFC stays. */
INLINE void start_over(struct thread *thread)
{
    if (thread->identity.loading == LOADING_BEGUN) /* the program may have been mapped unseen */
        leave_to_adoption(thread);
    empty_window(&thread->hot.window);
    thread->flags = thread->signals.depth = thread->signals.restart = thread->respond.grace =
        thread->gaps.suspected = 0;
}

/* Hands in a thread's pending calls, and removes its entry. */
INLINE void remove_thread(struct env *env, u32 tid)
{
    struct thread *thread = own_thread(tid);
    if (!thread)
        return;
    flush(env, thread, find_profile(thread->hot.ref));
    delete_thread(tid);
}

/* Makes sure that nothing which the kernel skipped (see preemption.c) leads to a false pair. */
INLINE void notice_gap(struct env *env, struct thread *thread, void *task)
{
    u64 exec_id = DIRECT(u64, task, AT_TASK_EXEC_ID);
    bool missed_exec = thread->gaps.exec_id && thread->gaps.exec_id != exec_id;
    thread->gaps.exec_id = exec_id;
    thread->gaps.at_risk = false;
    if (likely(!thread->gaps.suspected && !missed_exec))
        return;
    if (missed_exec) { /* until the daemon adopts it, its calls count as unwatched */
        flush(env, thread, find_profile(thread->hot.ref));
        leave_to_adoption(thread);
        thread->access.due = DUE_RUN;
        thread->access.is_protected = true; /* for all that is known */
    }
    u8 grace = thread->respond.grace;
    start_over(thread);
    thread->respond.grace = grace;
    thread->signals.joined_late = true;
    COUNT(env, windows_cut);
}

/*
 * Stops watching the current thread, which is outside the daemon's --cgroup. With --under as well,
 * its entry stays, without a profile: it is the proof of descent.
 */
INLINE void leave_cgroup(struct env *env, struct thread *thread)
{
    flush(env, thread, find_profile(thread->hot.ref));
    start_over(thread);
    thread->signals.joined_late = true;
    thread->hot.origin = ORIGIN_UNKNOWN;
    leave_to_adoption(thread);
    if (!OPTION(OPTION_UNDER))
        remove_thread(env, current_tid());
}

/* Opens `env`, and takes a call's thread off the straight path. NULL if it is not watched. */
INLINE struct thread *watched_thread(struct env *env, void *ctx, void *task)
{
    struct thread *thread = own_thread(DIRECT(u32, task, AT_TASK_PID));
    if ((!thread && OPTION(OPTION_UNDER)) || !open_env(env, ctx))
        return NULL;
    if (!thread) {
        if (belongs_in_scope(env))
            COUNT(env, unwatched_calls); /* which also asks the daemon to adopt it */
        return NULL;
    }
    if (!in_cgroup()) {
        if (!OPTION(OPTION_UNDER) || thread->hot.ref)
            leave_cgroup(env, thread);
        return NULL;
    }
    notice_gap(env, thread, task);
    return thread;
}

/* Steps that several hooks take, each of which touches more than one feature's part of a thread. */
#pragma once
#include "../core/scope.h"
#include "../core/thread_cache.h"
#include "../detect/budget.h"
#include "../identity/assign.h"
#include "../kernel/calls.h"

/* Empties the thread's window and drops its signal handlers. The LFC stays. */
INLINE void reset_call_history(struct thread *thread)
{
    /* The loader may have mapped the program unnoticed. */
    if (thread->identity.loading == LOADING_BEGUN)
        await_adoption(thread);
    empty_window(&thread->hot.window);
    thread->flags = thread->signals.depth = thread->signals.restart = thread->respond.grace =
        thread->gaps.suspected = 0;
}

/* Flushes a thread's pending calls, and removes its entry. */
INLINE void remove_thread(struct env *env, u32 tid)
{
    struct thread *thread = own_thread(tid);
    if (!thread)
        return;
    flush(env, thread, find_profile(thread->hot.ref));
    delete_thread(tid);
}

/*
 * Empties the window if the kernel may have skipped a hook (see preemption.c), so that no false
 * pair spans the gap.
 */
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
        await_adoption(thread);
        thread->access.due = DUE_RUN;
        thread->access.is_protected = true; /* the old program may be protected, so assume so */
    }
    u8 grace = thread->respond.grace;
    reset_call_history(thread);
    thread->respond.grace = grace;
    thread->signals.joined_late = true;
    COUNT(env, windows_cut);
}

/*
 * Stops watching the current thread, which is outside the daemon's --cgroup. If --under is set too,
 * the entry is kept without a profile, to show that the thread descends from the --under process.
 */
INLINE void leave_cgroup(struct env *env, struct thread *thread)
{
    flush(env, thread, find_profile(thread->hot.ref));
    reset_call_history(thread);
    thread->signals.joined_late = true;
    thread->hot.origin = ORIGIN_UNKNOWN;
    await_adoption(thread);
    if (!OPTION(OPTION_UNDER))
        remove_thread(env, current_tid());
}

/* Opens `env`, and takes a call's thread off the fast path. NULL if it is not watched. */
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

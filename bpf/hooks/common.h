/* Steps that several hooks take, each of which touches more than one feature's part of a thread. */
#pragma once
#include "../core/scope.h"
#include "../core/thread_cache.h"
#include "../detect/budget.h"
#include "../identity/assign.h"
#include "../kernel/calls.h"
#include "../record/recordings.h"
#include "../respond/holds.h"

BPF_PROG_ARRAY(stages, SIZED_AT_LOAD); /* by enum stage */

/* Forgets where the thread is in its program. The LFC stays. */
INLINE void start_over(struct thread *thread)
{
    if (thread->identity.loading == LOADING_BEGUN) /* the program may have been mapped unseen */
        leave_to_adoption(thread);
    empty_window(&thread->hot.window);
    thread->flags = thread->signals.depth = thread->signals.restart = thread->respond.grace =
        thread->gaps.suspected = 0;
}

/* The last step of a call off the straight path: on to the recorder, or back onto that path. */
INLINE void end_call(struct env *env, struct thread *thread, u32 tid)
{
    if (unlikely(may_be_recorded(env, thread)))
        stages.call(env->ctx, STAGE_LOCATE);
    else if (!thread->respond.grace && !thread->gaps.at_risk && !thread->identity.loading)
        cache_thread(thread, tid);
}

/* Takes the call of a thread that is not cached, unless it needs the full rules. */
INLINE bool take_quietly(struct env *env, struct thread *thread, u64 call)
{
    OPAQUE(call);
    if (unlikely(thread->respond.grace) && is_excused(env, thread, call))
        return true;
    thread->call.code = call;
    copy_window(&thread->call.window_before, &thread->hot.window);
    if (!thread->identity.excluded)
        return pass_quietly(&thread->hot, call);
    slide_window(&thread->hot.window, call);
    return true;
}

/* Whether a thread's call must first pass the stages of loaders.c. */
INLINE bool follows_loader(struct thread *thread)
{
    return thread->identity.loading && thread->call.code && !(thread->call.flags & THREAD_EXECED);
}

INLINE int go_to_stage(void *ctx, u32 stage)
{
    stages.call(ctx, stage);
    return PASS_ON;
}

/*
 * The programs on fexit share the stages' scratch space, and some kernels let one preempt another.
 * So a call takes its CPU's stages for itself, and one that finds them taken is skipped. A call
 * that never reached its last stage keeps them for a second.
 */
BPF_PERCPU_ARRAY(stages_taken_at, u64, 1);

INLINE bool begin_stages(struct env *env)
{
    u32 zero = 0;
    u64 *taken_at = stages_taken_at.lookup(&zero);
    u64 old = taken_at ? ONCE(*taken_at) : 0, now = bpf_ktime_get_boot_ns();
    if (taken_at && now - old > SECOND && __sync_val_compare_and_swap(taken_at, old, now) == old)
        return true;
    COUNT(env, hook_runs_skipped);
    return false;
}

INLINE int end_stages(void)
{
    u32 zero = 0;
    u64 *taken_at = OPTION(OPTION_FEXIT) ? stages_taken_at.lookup(&zero) : NULL;
    if (taken_at)
        ONCE(*taken_at) = 0;
    return PASS_ON;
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

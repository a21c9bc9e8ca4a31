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

/* Hands in a thread's pending calls, and removes its entry. */
INLINE void remove_thread(struct env *env, u32 tid)
{
    struct thread *thread = own_thread(tid);
    if (!thread)
        return;
    flush(env, thread, find_profile(thread->hot.ref));
    delete_thread(tid);
}

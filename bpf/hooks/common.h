/* Steps that several hooks take, each of which touches more than one feature's part of a thread. */
#pragma once
#include "../core/scope.h"
#include "../core/thread_cache.h"
#include "../detect/budget.h"
#include "../record/recordings.h"

BPF_PROG_ARRAY(stages, SIZED_AT_LOAD); /* by enum stage */

/* Forgets where the thread is in its program. The LFC stays. */
INLINE void start_over(struct thread *thread)
{
    empty_window(&thread->hot.window);
    thread->hot.flags = thread->signals.depth = thread->signals.restart = thread->respond.grace =
        thread->gaps.suspected = 0;
}

/* The last step of a call off the straight path: on to the recorder, or back onto that path. */
INLINE void end_call(struct env *env, struct thread *thread, u32 tid)
{
    if (unlikely(may_be_recorded(env, thread)))
        stages.call(env->ctx, STAGE_LOCATE);
    else if (!thread->respond.grace && !thread->gaps.at_risk)
        cache_thread(thread, tid);
}

/* Hands in a thread's pending calls, and removes its entry. */
INLINE void remove_thread(struct env *env, u32 tid)
{
    struct thread *thread = own_thread(tid);
    if (!thread)
        return;
    flush(env, thread, find_profile(thread->hot.ref));
    threads.delete(&tid);
}

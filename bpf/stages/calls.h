/* Steps that on_sys_exit() shares with the later stages. */
#pragma once
#include "chain.h"
#include "../core/thread_cache.h"
#include "../detect/budget.h"
#include "../record/recordings.h"
#include "../respond/holds.h"

/* The last step of a call off the fast path: record the call, or return the thread to the cache. */
INLINE void end_call(struct env *env, struct thread *thread, u32 tid)
{
    if (unlikely(may_be_recorded(env, thread)))
        stages.call(env->ctx, STAGE_FIND_PLACES);
    else if (!thread->respond.grace && !thread->gaps.at_risk && !thread->identity.loading)
        cache_thread(thread, tid);
}

/* The fast path for a thread that is not cached. False if the call needs the full rules. */
INLINE bool take_fast_path_uncached(struct env *env, struct thread *thread, u64 call)
{
    OPAQUE(call);
    if (unlikely(thread->respond.grace) && is_excused(env, thread, call))
        return true;
    thread->call.code = call;
    copy_window(&thread->call.window_before, &thread->hot.window);
    if (!thread->identity.excluded)
        return take_fast_path(&thread->hot, call);
    slide_window(&thread->hot.window, call);
    return true;
}

/* Whether a thread's call must first pass the stages of loaders.c. */
INLINE bool follows_loader(struct thread *thread)
{
    return thread->identity.loading && thread->call.code && !(thread->call.flags & THREAD_EXECED);
}

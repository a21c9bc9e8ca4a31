/* Refusing an exec to a thread whose LFC has reached `exec_limit`. */
#pragma once
#include "mode.h"
#include "../report/programs.h"

/* What to do about an exec of the current thread. */
INLINE enum response response_to_exec(struct env *env, struct thread *thread, struct block *profile)
{
    clear_lfc_if_asked(thread);
    if (thread->detect.lfc < env->control->respond.exec_limit)
        return RESPONSE_OFF;
    return response_to(env, thread, profile, env->control->respond.refuses_execs);
}

/* Counts an exec that was refused, or would have been, and reports it if there is an `event`. */
INLINE void report_refusal(struct env *env, struct thread *thread, struct block *profile,
                           struct program_event *event, bool enforced)
{
    count_refusal(env, enforced);
    if (!event)
        return;
    begin_event(&event->head, EVENT_REFUSE_EXEC, thread->hot.ref);
    event->head.lfc = thread->detect.lfc;
    event->head.enforced = enforced;
    report_response(env, profile, &event->head, program_event_size(event));
}

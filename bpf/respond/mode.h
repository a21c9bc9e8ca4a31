/* Whether to act on a thread, and telling the daemon of it. */
#pragma once
#include "../detect/judge.h"
#include "../report/events.h"

BPF_PERF_OUTPUT(response_buffer);

/* Clears the current thread's LFC if an operator asked. No one else may change its frame. */
INLINE void take_pardon(struct thread *thread)
{
    if (!thread->respond.pardoned)
        return;
    thread->respond.pardoned = false;
    clear_frame(thread);
}

/* The response of a profile or a baseline that has `own`: nothing, audit or enforce. */
INLINE enum response response_in_force(struct env *env, u64 own)
{
    u64 mode = own ? own : env->control->respond.mode;
    if (mode == RESPONSE_OFF || current_pid() == 1 || !env->control->scope.monitoring)
        return RESPONSE_OFF;
    bool tended = bpf_ktime_get_boot_ns() < env->control->respond.enforce_until;
    return mode == RESPONSE_ENFORCE && tended ? RESPONSE_ENFORCE : RESPONSE_AUDIT;
}

/* What is done about an anomaly of the current thread. */
INLINE enum response response_to(struct env *env, struct block *profile)
{
    if (!is_testing(ONCE(profile->head.status)) || !profile->head.may_respond)
        return RESPONSE_OFF;
    return response_in_force(env, profile->head.response);
}

INLINE void count_refusal(struct env *env, bool enforced)
{
    ADD(*(enforced ? &env->counters->execs_refused : &env->counters->execs_audited), 1);
}

/* Sends a response's event. Holds are not rate-limited here: the daemon must hear of each one. */
INLINE void report_response(struct env *env, struct block *profile, struct event_head *event,
                            u64 size)
{
    bool is_hold = event->enforced && event->kind == EVENT_DELAY;
    if (!is_hold &&
        !passage_for(env, profile, &profile->head.response_debt, SIGN_RESPONSE + event->kind))
        COUNT(env, notices_limited);
    else if (response_buffer.perf_submit(env->ctx, event, size))
        COUNT(env, notices_lost);
}

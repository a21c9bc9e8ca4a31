/* Deciding whether to respond to a thread, and reporting the response to the daemon. */
#pragma once
#include "../detect/judge.h"
#include "../report/events.h"

BPF_PERF_OUTPUT(response_buffer);
/* By PID: the boot time until which the process counts as part of a medium or high incident. */
BPF_TABLE("lru_hash", u32, u64, severe_processes, 4096);

/*
 * Clears the current thread's LFC if an operator asked. Only the thread itself may change its
 * frame.
 */
INLINE void clear_lfc_if_asked(struct thread *thread)
{
    if (!thread->respond.clears_lfc)
        return;
    thread->respond.clears_lfc = false;
    clear_frame(thread);
}

/*
 * The effective response (off, audit or enforce) for a profile or baseline whose setting is `own`.
 */
INLINE enum response response_in_force(struct env *env, u64 own, bool may_enforce)
{
    u64 mode = own ? own : env->control->respond.mode;
    if (mode == RESPONSE_OFF || current_pid() == 1 || !env->control->scope.monitoring)
        return RESPONSE_OFF;
    return mode == RESPONSE_ENFORCE && may_enforce ? RESPONSE_ENFORCE : RESPONSE_AUDIT;
}

/* Whether the testing set has a call. Only the first page of its row is checked. */
INLINE bool has_made(struct block *profile, u64 call)
{
    return row_has_pairs(profile, SET_TEST, id_of(profile, call), 0);
}

/*
 * Whether a call that a profile has never made is always medium or high, as in
 * ebph/model/findings/severity.py: the profile is locked, or the call is sensitive and the profile
 * is a server's. The daemon decides the other cases.
 */
INLINE bool is_severe_if_new(struct block *profile, bool is_sensitive)
{
    if (profile->head.status == STATUS_LOCKED)
        return true;
    return is_sensitive && (has_made(profile, CODE_LISTEN) || has_made(profile, CODE_ACCEPT) ||
                            has_made(profile, CODE_ACCEPT4));
}

/* Whether the current thread's incident is medium or high, as far as is known yet. */
INLINE bool is_in_severe_incident(struct thread *thread)
{
    u32 pid = current_pid();
    u64 *until = thread->respond.is_severe ? NULL : severe_processes.lookup(&pid);
    if (until && bpf_ktime_get_boot_ns() < *until)
        thread->respond.is_severe = true;
    return thread->respond.is_severe;
}

/* The response to an anomaly of the current thread. */
INLINE enum response response_to(struct env *env, struct thread *thread, struct block *profile,
                                 bool may_enforce)
{
    if (!is_testing(ONCE(profile->head.status)) || !profile->head.may_respond)
        return RESPONSE_OFF;
    if (env->control->respond.ignores_low && !is_in_severe_incident(thread))
        return RESPONSE_OFF;
    return response_in_force(env, profile->head.response, may_enforce);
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
        !admit_event(env, profile, &profile->head.response_full_at, SIGN_RESPONSE + event->kind))
        COUNT(env, notices_limited);
    else if (response_buffer.perf_submit(env->ctx, event, size))
        COUNT(env, notices_lost);
}

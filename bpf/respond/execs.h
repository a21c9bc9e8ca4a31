/* Refusing an exec to a thread whose LFC has reached `exec_limit`. */
#pragma once
#include "mode.h"

/* What to do about an exec of the current thread. */
INLINE enum response response_to_exec(struct env *env, struct thread *thread, struct block *profile)
{
    take_pardon(thread);
    if (thread->detect.lfc < env->control->respond.exec_limit)
        return RESPONSE_OFF;
    return response_to(env, profile);
}

/*
 * Counts and reports an exec that was refused, or would have been. The event is on the stack, since
 * a security hook can be interrupted by the hooks that use the scratch maps.
 */
INLINE void report_refusal(struct env *env, struct thread *thread, struct block *profile, u64 bprm,
                           bool enforced)
{
    struct {
        struct event_head head;
        char path[NAME_BYTES / 2];
    } event = {};
    ADD(*(enforced ? &env->counters->execs_refused : &env->counters->execs_audited), 1);
    begin_event(&event.head, EVENT_REFUSE_EXEC, thread->hot.ref);
    event.head.lfc = thread->detect.lfc;
    event.head.enforced = enforced;
    event.head.text_length = bpf_probe_read_kernel_str(event.path, sizeof(event.path),
                                                       (void *)read64(bprm + AT_BPRM_FILENAME));
    report_response(env, profile, &event.head, sizeof(event));
}

/* Whether to act on a thread, and holding it. ebph/daemon/response/responder.py lets it go again.
 */
#pragma once
#include "events.h"

#define STOP_SIGNALS (0xfULL << (SIGSTOP - 1)) /* up to SIGTTOU */
#define GRACE_CALLS 16
#define RESUMED_WITHIN (2 * SECOND)

/* Only a thread itself may change its frame, so an operator's pardon waits here for it. */
INLINE u32 take_pardon(struct thread *thread)
{
    if (thread->pardoned)
        thread->frame[0] = thread->frame[1] = thread->lfc = thread->pardoned = 0;
    return thread->lfc;
}

INLINE enum response response_to(struct env *env, struct block *profile)
{
    u64 mode = profile->head.response ? profile->head.response : env->control->response;
    if (mode == RESPONSE_OFF || ONCE(profile->head.status) < STATUS_NORMAL ||
        !profile->head.exposed || current_pid() == 1 || !env->control->monitoring)
        return RESPONSE_OFF;
    bool tended = bpf_ktime_get_boot_ns() < env->control->enforce_until;
    return mode == RESPONSE_ENFORCE && tended ? RESPONSE_ENFORCE : RESPONSE_AUDIT;
}

/* The daemon must hear of each hold, and holds limit their own rate. */
INLINE void report_response(struct env *env, struct block *profile, struct event_head *event,
                            u64 size)
{
    bool is_hold = event->enforced && event->kind == EVENT_DELAY;
    if (!is_hold && !within_rate(env, &profile->head.response_debt))
        COUNT(env, notices_limited);
    else if (response_buffer.perf_submit(env->ctx, event, size))
        COUNT(env, notices_lost);
}

/* A debugger would take our stop for the program's own, and our SIGCONT would undo a user's. */
INLINE bool is_left_to_others(u64 task)
{
    u64 pending =
        read64(task + AT_TASK_PENDING) | read64(read64(task + AT_TASK_SIGNAL) + AT_SIGNAL_PENDING);
    return pending & ~read64(task + AT_TASK_BLOCKED) & STOP_SIGNALS ||
           read64(task + AT_TASK_JOBCTL) & JOBCTL_STOP_PENDING || read32(task + AT_TASK_PTRACE);
}

/* The entry is made first, so that on_signal_generate() sees any stop that the check misses. */
INLINE bool hold_process(struct env *env, struct event_head *event, u64 delay)
{
    u64 task = bpf_get_current_task(), until = event->time + delay + RESUMED_WITHIN;
    u32 pid = event->pid, ppid = event->ppid;
    struct hold hold = {
        .due = event->time + delay,
        .started = read64(read64(task + AT_TASK_LEADER) + AT_TASK_STARTED),
        .ref = event->ref,
    };
    long error = holds.insert(&pid, &hold);
    if (error == -EEXIST) /* another of its threads was first */
        return false;
    if (!error && !is_left_to_others(task)) {
        u64 *other = disturbed.lookup(&ppid);
        if (!other || *other < until)
            disturbed.update(&ppid, &until);
        disturbed.update(&pid, &until);
        if (!bpf_send_signal(SIGSTOP))
            return true;
    }
    if (!error)
        holds.delete(&pid);
    COUNT(env, delays_skipped);
    return false;
}

/* After each call of a thread whose LFC is above 0. */
INLINE void delay_call(struct env *env, struct thread *thread, struct block *profile)
{
    enum response mode = response_to(env, profile);
    u64 unit = env->control->delay_unit, most = env->control->max_delay, lfc = thread->lfc;
    if (mode == RESPONSE_OFF || !unit)
        return;
    u64 delay = lfc < 64 && unit <= most >> lfc ? unit << lfc : most;
    struct event_head event;
    begin_event(&event, EVENT_DELAY, thread->ref);
    event.lfc = lfc;
    event.delay = delay / (SECOND / 1000);
    event.enforced = mode == RESPONSE_ENFORCE;
    if (event.enforced && !hold_process(env, &event, delay))
        return;
    ADD(*(event.enforced ? &env->counters->delays : &env->counters->delays_audited), 1);
    report_response(env, profile, &event, sizeof(event));
}

/* What to do about an exec of the current thread. */
INLINE enum response response_to_exec(struct env *env, struct thread *thread, struct block *profile)
{
    return take_pardon(thread) >= env->control->exec_limit ? response_to(env, profile)
                                                           : RESPONSE_OFF;
}

/* On the stack, since a security hook can be interrupted by the hooks that use the scratch maps. */
INLINE void report_refusal(struct env *env, struct thread *thread, struct block *profile, u64 bprm,
                           bool enforced)
{
    struct {
        struct event_head head;
        char path[NAME_BYTES / 2];
    } event = {};
    ADD(*(enforced ? &env->counters->execs_refused : &env->counters->execs_audited), 1);
    begin_event(&event.head, EVENT_REFUSE_EXEC, thread->ref);
    event.head.lfc = thread->lfc;
    event.head.enforced = enforced;
    event.head.text_length = bpf_probe_read_kernel_str(event.path, sizeof(event.path),
                                                       (void *)read64(bprm + AT_BPRM_FILENAME));
    report_response(env, profile, &event.head, sizeof(event));
}

/* Gives the current thread some calls in which to react, if a hold may be what interrupted it. */
INLINE bool grant_grace(struct thread *thread)
{
    u32 pid = current_pid();
    u64 *until = disturbed.lookup(&pid);
    if (!until || bpf_ktime_get_boot_ns() > *until)
        return false;
    thread->grace = GRACE_CALLS;
    empty(&thread->window);
    return true;
}

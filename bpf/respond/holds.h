/* Delaying a process by stopping it (a hold). ebph/daemon/response/responder.py continues it. */
#pragma once
#include "mode.h"
#include "../kernel/job_control.h"

/* A further process is not held, and counts in delays_skipped. */
#define MAX_HOLDS 4096
#define GRACE_CALLS 16
#define RESUMED_WITHIN (2 * SECOND)

BPF_F_TABLE("hash", u32, struct hold, holds, MAX_HOLDS, 0);
/*
 * For each held process and its parent: the boot time until which an interrupted call may be the
 * result of a hold.
 */
BPF_TABLE("lru_hash", u32, u64, interrupted_until, 2 * MAX_HOLDS);
/*
 * Keyed by the parent of a process that is held, or just was: the hold to give the parent if it
 * stops too.
 */
BPF_TABLE("lru_hash", u32, struct hold, held_children, MAX_HOLDS);

/* The boot time at which a task's process started. */
INLINE u64 start_time(u64 task)
{
    return read64(read64(task + AT_TASK_LEADER) + AT_TASK_STARTED);
}

/* The stop signals that are pending for a thread or for its process. */
INLINE u64 pending_stops(u64 task)
{
    return (read64(task + AT_TASK_PENDING) | shared_pending(task)) & STOP_SIGNALS;
}

INLINE void note_held_child(u64 task, struct hold *hold)
{
    u32 ppid = pid_of(parent_of(task));
    struct hold shared = {.due = hold->due, .ref = hold->ref, .child = pid_of(task)};
    held_children.update(&ppid, &shared);
}

/* Makes sure that no later stop of a task's parent is attributed to a hold of that task. */
INLINE void forget_held_child(u64 task)
{
    u32 ppid = pid_of(parent_of(task));
    struct hold *last = held_children.lookup(&ppid);
    if (last && last->child == pid_of(task))
        held_children.delete(&ppid);
}

/* Removes the hold entries of a process that has exited. */
INLINE void forget_holds(u64 task)
{
    u32 pid = pid_of(task);
    holds.delete(&pid);
    held_children.delete(&pid);
    forget_held_child(task);
}

/*
 * Whether a task is traced, or about to be stopped by someone else. A debugger would take our stop
 * for the program's own, and our SIGCONT would undo a user's.
 */
INLINE bool is_controlled_by_others(u64 task)
{
    return pending_stops(task) & ~read64(task + AT_TASK_BLOCKED) ||
           read64(task + AT_TASK_JOBCTL) & JOBCTL_STOP_PENDING || read32(task + AT_TASK_PTRACE);
}

/*
 * Stops the current process, and returns whether it did. The hold is inserted first, so that
 * on_signal_generate() sees any stop that is_controlled_by_others() misses.
 */
INLINE bool hold_process(struct env *env, struct event_head *event, u64 delay)
{
    u64 task = bpf_get_current_task(), until = event->time + delay + RESUMED_WITHIN;
    u32 pid = event->pid, ppid = event->ppid;
    struct hold hold = {
        .due = event->time + delay,
        .started = start_time(task),
        .ref = event->ref,
        .owed = pending_stops(task) & read64(task + AT_TASK_BLOCKED),
    };
    long error = holds.insert(&pid, &hold);
    if (error == -EEXIST) /* another of its threads was first */
        return false;
    if (!error && !is_controlled_by_others(task)) {
        u64 *other = interrupted_until.lookup(&ppid);
        if (!other || *other < until)
            interrupted_until.update(&ppid, &until);
        interrupted_until.update(&pid, &until);
        note_held_child(task, &hold);
        if (!bpf_send_signal(SIGSTOP))
            return true;
    }
    if (!error)
        holds.delete(&pid);
    COUNT(env, delays_skipped);
    return false;
}

/* Holds or audits the current thread after a call, for a time that doubles with its LFC. */
INLINE void delay_call(struct env *env, struct thread *thread, struct block *profile)
{
    bool daemon_is_alive = bpf_ktime_get_boot_ns() < env->control->respond.hold_until;
    enum response mode = response_to(env, thread, profile, daemon_is_alive);
    u64 unit = env->control->respond.delay_unit, most = env->control->respond.max_delay,
        lfc = thread->detect.lfc;
    if (mode == RESPONSE_OFF || !unit)
        return;
    u64 delay = lfc < 64 && unit <= most >> lfc ? unit << lfc : most;
    struct event_head event;
    begin_event(&event, EVENT_DELAY, thread->hot.ref);
    event.lfc = lfc;
    event.delay = delay / (SECOND / 1000);
    event.enforced = mode == RESPONSE_ENFORCE;
    if (event.enforced && !hold_process(env, &event, delay))
        return;
    ADD(*(event.enforced ? &env->counters->delays : &env->counters->delays_audited), 1);
    report_response(env, profile, &event, sizeof(event));
}

/*
 * If a hold may be what interrupted the current thread, gives it a grace period: some calls in
 * which to react without causing anomalies.
 */
INLINE bool grant_grace(struct thread *thread)
{
    u32 pid = current_pid();
    u64 *until = interrupted_until.lookup(&pid);
    if (!until || bpf_ktime_get_boot_ns() > *until)
        return false;
    thread->respond.grace = GRACE_CALLS;
    empty_window(&thread->hot.window);
    return true;
}

/*
 * Uses up one call of a thread's grace period, and returns whether the call has a new pair. Such a
 * call is neither an anomaly nor learnt, and the window is emptied after it.
 */
INLINE bool is_excused(struct env *env, struct thread *thread, u64 call)
{
    struct block *profile = find_profile(thread->hot.ref);
    if (!--thread->respond.grace)
        empty_window(&thread->hot.window);
    if (!profile ||
        !missing_pairs(profile, checked_set(profile->head.status), &thread->hot.window, call))
        return false;
    COUNT(env, calls_excused);
    empty_window(&thread->hot.window);
    return true;
}

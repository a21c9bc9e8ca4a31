/*
 * How a hold reacts to the stop and continue signals that others send.
 *
 * Limits:
 * - A SIGTSTP, SIGTTIN or SIGTTOU that is handled, blocked or sent to an orphaned process group
 *   leaves the hold in place. The daemon sends the signal again after the hold.
 * - Only the first TASKS_SEARCHED (64) threads and process group members are examined.
 * - A launcher that passes the stop on to another process is not followed.
 * - If a process group is orphaned during a hold, the kernel sends it SIGHUP.
 */
#pragma once
#include "holds.h"

/* How many generations of parents can have stopped with one held child. */
#define PARENT_GENERATIONS 4

/*
 * Tells the daemon that a process's hold has changed. If the event is lost, the daemon finds the
 * change at its next tick.
 */
INLINE void report_hold(struct env *env, u32 pid)
{
    struct event_head event = {.kind = EVENT_FOREIGN_STOP, .pid = pid};
    response_buffer.perf_submit(env->ctx, &event, sizeof(event));
}

/*
 * Marks a hold as foreign when someone else has also stopped the process, so that the daemon does
 * not continue it. Does the same for the parents that stopped with it.
 */
INLINE void give_up_hold(struct env *env, u64 task)
{
    u32 pid = pid_of(task);
    struct hold *hold = holds.lookup(&pid);
    forget_held_child(task);
#pragma nounroll
    for (int i = 0; i <= PARENT_GENERATIONS && hold && !hold->foreign; i++) {
        u32 child = pid;
        hold->foreign = true;
        report_hold(env, pid);
        task = parent_of(task);
        pid = pid_of(task);
        hold = holds.lookup(&pid);
        if (hold && hold->child != child)
            break;
    }
}

/*
 * su, runuser and nsenter stop themselves when their child stops, and wait for a shell to continue
 * them. If the child was stopped by a hold, no shell will do that, so the parent gets a hold too.
 */
INLINE bool hold_with_child(struct env *env, u64 task)
{
    u32 pid = pid_of(task);
    struct hold *last = held_children.lookup(&pid);
    if (!last)
        return false;
    struct hold hold = *last;
    u64 now = bpf_ktime_get_boot_ns();
    if (now > hold.due + RESUMED_WITHIN)
        return false;
    hold.started = start_time(task);
    hold.stopped = true;
    if (holds.insert(&pid, &hold))
        return false;
    note_held_child(task, &hold);
    report_hold(env, pid);
    return true;
}

/* Ends a process's hold if a SIGCONT has undone its stop. */
INLINE void follow_continue(u64 task)
{
    u32 pid = pid_of(task), ppid = pid_of(parent_of(task));
    struct hold *hold = holds.lookup(&pid);
    if (!hold || is_stopped(task))
        return;
    hold->foreign = hold->owed = 0;
    if (!hold->stopped)
        return;
    holds.delete(&pid);
    struct hold *last = held_children.lookup(&ppid);
    if (last && last->child == pid)
        last->due = bpf_ktime_get_boot_ns();
}

/* Handles a stop signal that was queued for a task by someone other than ebpH. */
INLINE void follow_stop(struct env *env, u64 task, u64 signal, bool to_process, bool from_itself)
{
    u32 pid = pid_of(task);
    struct hold *hold = holds.lookup(&pid);
    /* A debugger sends SIGSTOP to interrupt a thread, and usually suppresses it afterwards. */
    bool stops = !(signal == SIGSTOP && is_traced_by_current(task)) &&
                 is_sure_to_stop(task, signal, to_process);
    if (!from_itself) /* if it now stops itself, that is not because of its child */
        held_children.delete(&pid);
    if (!stops) {
        if (hold)
            hold->owed |= signal_bit(signal);
    } else if (hold || !from_itself || !hold_with_child(env, task)) {
        give_up_hold(env, task);
    }
}

/* Handles the delivery of a SIGSTOP that the current thread's debugger let through. */
INLINE void follow_delivered_stop(struct env *env)
{
    u32 pid = current_pid();
    struct hold *hold = holds.lookup(&pid);
    if (hold && hold->owed & signal_bit(SIGSTOP))
        give_up_hold(env, bpf_get_current_task());
}

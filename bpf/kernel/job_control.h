/*
 * Whether a stop signal will stop a process. The kernel decides that when a thread handles the
 * signal, which a held process does not do, so this predicts what get_signal() in the kernel's
 * signal.c would decide.
 */
#pragma once
#include "fields.h"

#define PF_EXITING 0x4
#define SIGNAL_STOP_STOPPED 0x1
#define SIGNAL_UNKILLABLE 0x40
#define TRACE_SIGNAL_IGNORED 1
#define PIDTYPE_PGID 2
#define PIDTYPE_SID 3
#define SIZE_HLIST_NODE 16

#define STOP_SIGNALS (0xfULL << (SIGSTOP - 1)) /* up to SIGTTOU */
#define TASKS_SEARCHED 64

INLINE bool is_stop_signal(u64 signal)
{
    return signal >= SIGSTOP && signal <= SIGTTOU;
}

/* The bit of a signal in a set of signals. */
INLINE u64 signal_bit(u64 signal)
{
    return 1ULL << (signal - 1);
}

INLINE u32 pid_of(u64 task)
{
    return read32(task + AT_TASK_TGID);
}

INLINE u64 parent_of(u64 task)
{
    return read64(task + AT_TASK_PARENT);
}

/* The `struct pid` of a task's process group or session. */
INLINE u64 membership(u64 task, u64 type)
{
    return read64(read64(task + AT_TASK_SIGNAL) + AT_SIGNAL_PIDS + type * sizeof(u64));
}

INLINE u32 process_flags(u64 task)
{
    return read32(read64(task + AT_TASK_SIGNAL) + AT_SIGNAL_FLAGS);
}

/* The pending signals that any thread of a task's process may take. */
INLINE u64 shared_pending(u64 task)
{
    return read64(read64(task + AT_TASK_SIGNAL) + AT_SIGNAL_PENDING);
}

INLINE bool is_exiting(u64 task)
{
    return read32(task + AT_TASK_FLAGS) & PF_EXITING;
}

INLINE bool thread_takes(u64 task, u64 signal)
{
    return !is_exiting(task) && !(read64(task + AT_TASK_BLOCKED) & signal_bit(signal));
}

/* Whether one of the first TASKS_SEARCHED threads of a task's process would take a signal. */
INLINE bool process_takes(u64 task, u64 signal)
{
    u64 head = read64(task + AT_TASK_SIGNAL) + AT_SIGNAL_THREADS, node = read64(head);
#pragma nounroll
    for (int i = 0; i < TASKS_SEARCHED && node != head; i++, node = read64(node))
        if (thread_takes(node - AT_TASK_THREAD_NODE, signal))
            return true;
    return false;
}

/*
 * Whether a task's process group is known not to be orphaned: one of its first TASKS_SEARCHED
 * members has a parent, such as a shell, in another group of the same session.
 */
INLINE bool is_under_job_control(u64 task)
{
    u64 group = membership(task, PIDTYPE_PGID), session = membership(task, PIDTYPE_SID);
    u64 node = read64(group + AT_PID_TASKS + PIDTYPE_PGID * sizeof(u64));
#pragma nounroll
    for (int i = 0; i < TASKS_SEARCHED && node; i++, node = read64(node)) {
        u64 member = node - AT_TASK_PID_LINKS - PIDTYPE_PGID * SIZE_HLIST_NODE;
        u64 parent = parent_of(member);
        if (membership(parent, PIDTYPE_PGID) != group &&
            membership(parent, PIDTYPE_SID) == session && pid_of(parent) != 1 &&
            read32(read64(member + AT_TASK_SIGNAL) + AT_SIGNAL_LIVE))
            return true;
    }
    return false;
}

/* Whether a stop signal that was queued for a thread, or for its process, is sure to stop it. */
INLINE bool is_sure_to_stop(u64 task, u64 signal, bool to_process)
{
    if (signal == SIGSTOP)
        return to_process || !is_exiting(task);
    u64 action =
        read64(task + AT_TASK_SIGHAND) + AT_SIGHAND_ACTIONS + (signal - 1) * SIZE_SIGACTION;
    if (read64(action + AT_SIGACTION_HANDLER) || process_flags(task) & SIGNAL_UNKILLABLE)
        return false;
    return (to_process ? process_takes(task, signal) : thread_takes(task, signal)) &&
           is_under_job_control(task);
}

/*
 * Whether a task's process is stopped or stopping. A SIGCONT to an exiting thread may leave it so.
 */
INLINE bool is_stopped(u64 task)
{
    return process_flags(task) & SIGNAL_STOP_STOPPED || shared_pending(task) & STOP_SIGNALS ||
           read32(read64(task + AT_TASK_SIGNAL) + AT_SIGNAL_STOPPING);
}

/* Whether the current process is the one that traces a task. */
INLINE bool is_traced_by_current(u64 task)
{
    return read32(task + AT_TASK_PTRACE) && pid_of(read64(task + AT_TASK_TRACER)) == current_pid();
}

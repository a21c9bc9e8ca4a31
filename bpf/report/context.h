/* Events that describe the process behind a finding. They use the buffer of findings. */
#pragma once
#include "programs.h"
#include "../kernel/calls.h"
#include "../kernel/cgroups.h"

/* An event with a deeper cgroup has only the last names, after "...". */
#define CGROUP_DEPTH 16
#define CLONE_THREAD 0x10000

BPF_PERF_OUTPUT(anomaly_buffer);
BPF_PERCPU_ARRAY(anomaly_scratch, struct context_event, SCRATCH_SLOTS); /* its largest event */

INLINE void *finding_scratch(u32 slot)
{
    return anomaly_scratch.lookup(&slot);
}

/* Sends the first `fixed` bytes of an event in `anomaly_scratch`, and its text. */
INLINE bool submit_scratch(struct env *env, struct event_head *event, u64 fixed)
{
    u64 size = fixed + ONCE(event->text_length);
    OPAQUE(size);
    return size <= sizeof(struct context_event) &&
           !anomaly_buffer.perf_submit(env->ctx, event, size);
}

/* Adds the path of the thread's cgroup, since that may be removed before the daemon can look. */
INLINE void add_cgroup(struct anomaly_event *event)
{
    u64 cgroup = current_cgroup();
#pragma nounroll
    for (int i = 0; i <= CGROUP_DEPTH; i++) {
        u64 parent = read64(cgroup + AT_CGROUP_PARENT);
        u64 name = read64(read64(cgroup + AT_CGROUP_NODE) + AT_KERNFS_NAME);
        if (!parent)
            return;
        if (i == CGROUP_DEPTH || !append_name(&event->head, event->cgroup, CGROUP_BYTES, name))
            break;
        cgroup = parent - AT_CGROUP_SELF;
    }
    event->head.text_cut = true;
}

/*
 * Whether the call that is returning starts a thread. A process could change clone3's flags after
 * the kernel read them, but the child's return is reliable. In containers clone3 is refused, and
 * libc falls back to clone.
 */
INLINE bool starts_thread(struct env *env, u64 call)
{
    if (call != CODE_CLONE && call != CODE_CLONE3)
        return false;
    void *task = bpf_get_current_task_btf(), *regs = call_registers(env->ctx, task);
    s64 result = return_value(regs);
    if (!result)
        return current_tid() != current_pid();
    struct arguments arguments;
    read_arguments(&arguments, regs, is_compat(task));
    if (call == CODE_CLONE3)
        return read_user64(arguments.values[0]) & CLONE_THREAD;
    return result > 0 && arguments.values[0] & CLONE_THREAD;
}

/*
 * Adds the command line as /proc has it. A process that has overwritten the NUL after its arguments
 * has a title, which runs on into its environment, as far as the first NUL.
 */
INLINE void add_command_line(struct context_event *event, u64 mm)
{
    u64 start = read64(mm + AT_MM_ARG_START), end = read64(mm + AT_MM_ARG_END);
    char last = 0;
    bpf_probe_read_user(&last, sizeof(last), (void *)end - 1);
    if (last && read64(mm + AT_MM_ENV_START) == end && read64(mm + AT_MM_ENV_END) > end)
        end = read64(mm + AT_MM_ENV_END);
    u64 length = end - start;
    event->head.text_cut = length > COMMAND_LINE_BYTES;
    OPAQUE(length);
    if (length > COMMAND_LINE_BYTES)
        length = COMMAND_LINE_BYTES;
    bool failed = bpf_probe_read_user(event->command_line, length, (void *)start);
    event->head.text_length = failed ? 0 : length;
    event->head.text_cut |= failed;
    event->has_title = last != 0;
}

/* Adds the thread's root folder and namespaces, which tell whether the host's user names apply. */
INLINE void add_root_and_namespaces(struct context_event *event, u64 task)
{
    u64 root = inode_of(read64(root_folder() + AT_PATH_DENTRY));
    u64 users = read64(read64(task + AT_TASK_CRED) + AT_CRED_USER_NS);
    event->root_inode = read64(root + AT_INODE_NUMBER);
    event->root_device = read32(read64(root + AT_INODE_SB) + AT_SB_DEVICE);
    event->nested =
        read32(users + AT_USER_NS_LEVEL) | read32(read64(task + AT_TASK_THREAD_PID) + AT_PID_LEVEL);
}

/* Adds the current thread's command line, surroundings and ancestors. */
INLINE void add_context(struct context_event *event)
{
    u64 task = bpf_get_current_task();
    add_command_line(event, read64(task + AT_TASK_MM));
    add_root_and_namespaces(event, task);
#pragma nounroll
    for (int i = 0; i < ANCESTORS; i++) {
        task = read64((i ? read64(task + AT_TASK_PARENT) : task) + AT_TASK_LEADER);
        event->ancestors[i].pid = read32(task + AT_TASK_TGID);
        bpf_probe_read_kernel(event->ancestors[i].comm, sizeof(event->ancestors[i].comm),
                              (void *)(task + AT_TASK_COMM));
    }
    event->more_ancestors = read32(read64(task + AT_TASK_PARENT) + AT_TASK_TGID);
}

/* Sends the current thread's context, with the head that `event` already has. */
INLINE void report_context(struct env *env, struct context_event *event)
{
    event->head.kind = EVENT_CONTEXT;
    add_context(event);
    if (!submit_scratch(env, &event->head, __builtin_offsetof(struct context_event, command_line)))
        COUNT(env, notices_lost);
}

/*
 * Begins the event for an exec by a thread with recent anomalies, unless the profile is over its
 * rate limit. The exec needs its own event, since the call itself counts toward the new program's
 * profile.
 */
INLINE bool begin_exec_event(struct env *env, struct thread *thread, struct block *profile,
                             struct program_event *event)
{
    if (!admit_event(env, profile, &profile->head.event_full_at, SIGN_EXEC)) {
        COUNT(env, notices_limited);
        return false;
    }
    begin_event(&event->head, EVENT_EXEC, thread->hot.ref);
    copy_window(&event->head.window, &thread->hot.window);
    return true;
}

/*
 * Sends an event from begin_exec_event(). The new program's context follows when the call returns.
 */
INLINE void send_exec_event(struct env *env, struct thread *thread, struct program_event *event)
{
    if (anomaly_buffer.perf_submit(env->ctx, event, program_event_size(event)))
        COUNT(env, notices_lost);
    else
        thread->report.context_pending = true;
}

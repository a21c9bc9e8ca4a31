/* What is sent about the process behind a finding, in a buffer that findings have to themselves. */
#pragma once
#include "events.h"

#define CGROUP_DEPTH 16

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

/* Adds the thread's cgroup by name, since it may be gone before the daemon could look. */
INLINE void add_cgroup(struct anomaly_event *event)
{
    u64 cgroup = read64(read64(bpf_get_current_task() + AT_TASK_CGROUPS) + AT_CSS_SET_CGROUP);
#pragma nounroll
    for (int i = 0; i < CGROUP_DEPTH; i++) {
        u64 parent = read64(cgroup + AT_CGROUP_PARENT);
        u64 name = read64(read64(cgroup + AT_CGROUP_NODE) + AT_KERNFS_NAME);
        if (!parent || !append_name(&event->head, event->cgroup, CGROUP_BYTES, name))
            break;
        cgroup = parent - AT_CGROUP_SELF;
    }
}

/* Sends the current thread's command line and ancestors, with the head that `event` already has. */
INLINE void report_context(struct env *env, struct context_event *event)
{
    u64 task = bpf_get_current_task(), mm = read64(task + AT_TASK_MM);
    u64 start = read64(mm + AT_MM_ARG_START), length = read64(mm + AT_MM_ARG_END) - start;
    OPAQUE(length);
    if (length > COMMAND_LINE_BYTES)
        length = COMMAND_LINE_BYTES;
    bpf_probe_read_user(event->command_line, length, (void *)start);
    event->head.kind = EVENT_CONTEXT;
    event->head.text_length = length;
#pragma nounroll
    for (int i = 0; i < ANCESTORS; i++) {
        task = read64((i ? read64(task + AT_TASK_PARENT) : task) + AT_TASK_LEADER);
        event->ancestors[i].pid = read32(task + AT_TASK_TGID);
        bpf_probe_read_kernel(event->ancestors[i].comm, sizeof(event->ancestors[i].comm),
                              (void *)(task + AT_TASK_COMM));
    }
    if (!submit_scratch(env, &event->head, __builtin_offsetof(struct context_event, command_line)))
        COUNT(env, notices_lost);
}

/* Reports an anomalous thread's exec. No anomaly would, as that call belongs to the new program. */
INLINE void report_exec(struct env *env, struct thread *thread, struct block *profile, u64 path)
{
    struct anomaly_event *event = finding_scratch(SCRATCH_EXEC + OPTION(OPTION_COPY));
    if (!event || !passage_for(env, profile, &profile->head.event_debt, SIGN_EXEC)) {
        COUNT(env, notices_limited);
        return;
    }
    begin_event(&event->head, EVENT_EXEC, thread->hot.ref);
    append_name(&event->head, event->cgroup, CGROUP_BYTES, path);
    if (!submit_scratch(env, &event->head, sizeof(event->head)))
        COUNT(env, notices_lost);
}

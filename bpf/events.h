/* Findings, on their way to the daemon. Each one that does not get there is counted. */
#pragma once
#include "maps.h"
#include "window.h"

#define CGROUP_DEPTH 16

INLINE void begin_event(struct event_head *event, enum event kind, u64 ref)
{
    __builtin_memset(event, 0, sizeof(*event));
    event->time = bpf_ktime_get_boot_ns();
    event->ref = ref;
    event->kind = kind;
    event->pid = current_pid();
    event->tid = current_tid();
    event->ppid = read32(read64(bpf_get_current_task() + AT_TASK_PARENT) + AT_TASK_TGID);
    event->uid = bpf_get_current_uid_gid();
}

INLINE void add_sequence(struct event_head *event, struct thread *thread, u64 call, u64 missing)
{
    copy_window(&event->window, &thread->window);
    event->call = call;
    event->missing = missing;
    event->lfc = thread->lfc;
}

/*
 * Appends the string at `name` if the text has not reached `limit`; NAME_BYTES of slack must
 * follow. The length lives in the event, where the verifier does not follow its every possible
 * value.
 */
INLINE bool append_name(struct event_head *event, char *text, u64 limit, u64 name)
{
    u64 length = ONCE(event->text_length);
    if (length >= limit)
        return false;
    ONCE(event->text_length) += bpf_probe_read_kernel_str(text + length, NAME_BYTES, (void *)name);
    return true;
}

/* A token bucket for each profile, so that one profile's flood leaves room for the others. */
INLINE bool within_rate(struct env *env, struct block *profile)
{
    u64 now = bpf_ktime_get_boot_ns(), interval = env->control->event_interval;
    u64 debt = profile->head.event_debt > now ? profile->head.event_debt : now;
    if (debt + interval - now > interval * env->control->event_burst)
        return false;
    profile->head.event_debt = debt + interval;
    return true;
}

INLINE void report_notice(struct env *env, enum event kind, struct block *profile, u32 lfc)
{
    struct event_head event;
    begin_event(&event, kind, profile->head.ref);
    event.lfc = lfc;
    if (notice_buffer.perf_submit(env->ctx, &event, sizeof(event)))
        COUNT(env, notices_lost);
}

INLINE void report_sequence(struct env *env, struct thread *thread, u64 call, u64 learnt)
{
    struct event_head event;
    begin_event(&event, EVENT_NEW_SEQUENCE, thread->ref);
    add_sequence(&event, thread, call, learnt);
    if (sequence_buffer.perf_submit(env->ctx, &event, sizeof(event)))
        COUNT(env, notices_lost);
}

/* By name, since a short-lived process's cgroup may be gone before the daemon could look. */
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

INLINE void report_anomaly(struct env *env, struct thread *thread, struct block *profile, u64 call,
                           u64 missing)
{
    u32 zero = 0;
    struct anomaly_event *event = anomaly_scratch.lookup(&zero);
    COUNT(env, anomalies);
    if (!event || !within_rate(env, profile)) {
        COUNT(env, anomalies_limited);
        return;
    }
    begin_event(&event->head, EVENT_ANOMALY, thread->ref);
    add_sequence(&event->head, thread, call, missing);
    add_cgroup(event);
    u64 size = sizeof(event->head) + ONCE(event->head.text_length);
    OPAQUE(size);
    if (size > sizeof(*event) || anomaly_buffer.perf_submit(env->ctx, event, size))
        COUNT(env, anomalies_lost);
}

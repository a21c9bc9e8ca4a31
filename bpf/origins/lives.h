/*
 * The life of a workload: its starts, the signals by which root reloads or stops it, and its exits.
 * From these, ebph/model/changes/phases.py tells a restart that root ordered from one after a
 * crash.
 */
#pragma once
#include "../access/origins.h"
#include "../report/callers.h"

/* An origin may send this many of these events at once, and then one each LIFE_INTERVAL. */
#define LIFE_BURST 64
#define LIFE_INTERVAL (SECOND / 10)

INLINE bool starts_a_phase(u32 cause)
{
    return cause != CAUSE_LOGIN && cause != CAUSE_EXEC;
}

/* Takes a token for an event. Returns 0 if there is none, and 1 if there is hardly one left. */
INLINE u64 take_life_token(struct origin *origin)
{
    u64 now = bpf_ktime_get_boot_ns();
    u64 later = after_token(origin->life_bucket, now, LIFE_INTERVAL, LIFE_BURST);
    if (!later)
        return 0;
    origin->life_bucket = later;
    return later - now > (LIFE_BURST - 1) * LIFE_INTERVAL ? 1 : 2;
}

/* Sends an event about the origin `index`. `own` is the origin of the current thread. */
INLINE void report_life(struct env *env, enum event kind, u32 index, u32 own, u16 code)
{
    struct origin *origin = origin_at(index);
    u64 tokens = origin ? take_life_token(origin) : 0;
    if (!tokens)
        return;
    struct life_event event = {.origin = index, .code = code, .is_flood = tokens == 1};
    begin_event(&event.head, kind, 0);
    event.head.origin = own;
    event.born = read64(read64(bpf_get_current_task() + AT_TASK_LEADER) + AT_TASK_STARTED);
    if (access_buffer.perf_submit(env->ctx, &event, sizeof(event)))
        COUNT(env, notices_lost);
}

/*
 * Reports the exit of the current process if its workload is watched, and its parent is outside its
 * origin. Only such a process can be the one whose exit makes a service manager start it again.
 */
INLINE void report_exit(struct env *env, u32 index)
{
    struct origin *origin = origin_at(index);
    if (!origin || !origin->policy.watched || !env->control->access.enabled)
        return;
    u64 task = bpf_get_current_task();
    struct thread *parent = find_thread(read32(read64(task + AT_TASK_PARENT) + AT_TASK_PID));
    if (!parent || parent->hot.origin != index)
        report_life(env, EVENT_EXIT, index, index,
                    read32(read64(task + AT_TASK_SIGNAL) + AT_SIGNAL_EXIT_CODE));
}

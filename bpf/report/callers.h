/*
 * Events that describe the process behind an access or an origin. They use the buffer of accesses.
 */
#pragma once
#include "context.h"

BPF_PERF_OUTPUT(access_buffer);
AS_BYTES(origin_event);
BPF_PERCPU_ARRAY(caller_scratch, struct origin_event_bytes, SCRATCH_SLOTS);

INLINE struct origin_event *current_caller(u32 scratch)
{
    return (struct origin_event *)caller_scratch.lookup(&scratch);
}

/* Fills in the current thread's cgroup, command line and ancestors. */
INLINE void describe_caller(struct caller_event *event, enum event kind, u64 ref)
{
    begin_event(&event->cgroup.head, kind, ref);
    add_context(&event->context);
    add_cgroup(&event->cgroup);
}

/* Tells the daemon who the current thread is, unless it was told within the last second. */
INLINE void report_caller(struct env *env, struct thread *thread, u32 scratch, u64 now)
{
    struct origin_event *event = current_caller(scratch);
    if (!event || now - thread->access.described_at < SECOND)
        return;
    thread->access.described_at = now;
    describe_caller(&event->caller, EVENT_CALLER, thread->hot.ref);
    event->caller.cgroup.head.runtime = thread->access.runtime;
    event->caller.cgroup.head.time = now - 1; /* the daemon reads events in order of time */
    u64 size = __builtin_offsetof(struct caller_event, context.command_line) +
               ONCE(event->caller.context.head.text_length);
    OPAQUE(size);
    if (size > sizeof(event->caller) || access_buffer.perf_submit(env->ctx, event, size))
        thread->access.described_at = 0;
}

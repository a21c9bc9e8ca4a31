/* Building events, and sending the small ones. Every event that is lost is counted. */
#pragma once
#include "reserve.h"
#include "../core/env.h"
#include "../core/threads.h"
#include "../core/window.h"
#include "../detect/frames.h"

BPF_PERF_OUTPUT(notice_buffer);
BPF_PERF_OUTPUT(sequence_buffer); /* mostly idle, so it is also the spare for a full buffer */

/* Fills in the head of an event about the current thread. */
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

/* Whether the current process, or an ancestor in its origin, has accepted a connection. */
INLINE bool has_clients(struct thread *thread)
{
    struct thread *leader = find_thread(current_pid());
    return thread->access.has_clients | (leader ? leader->access.has_clients : 0);
}

INLINE void add_sequence(struct event_head *event, struct thread *thread, u64 call, u64 missing)
{
    copy_window(&event->window, &thread->hot.window);
    event->call = call;
    event->missing = missing;
    event->lfc = thread->detect.lfc;
    event->origin = thread->hot.origin;
    event->by_package_manager = thread->access.installing >= INSTALLING_APT;
    event->runtime = thread->access.runtime;
    event->has_clients = has_clients(thread);
    event->rare = marked_calls(thread->hot.rare_frame);
}

/*
 * Appends the string at `name` if the text has not reached `limit`. NAME_BYTES of slack must
 * follow. The length is kept in the event, so that the verifier does not track each possible value.
 */
INLINE bool append_name(struct event_head *event, char *text, u64 limit, u64 name)
{
    u64 length = ONCE(event->text_length);
    if (length >= limit)
        return false;
    ONCE(event->text_length) += bpf_probe_read_kernel_str(text + length, NAME_BYTES, (void *)name);
    return true;
}

/* Tells the daemon of a change in a profile's life cycle. */
INLINE void report_notice(struct env *env, enum event kind, struct block *profile, u32 lfc)
{
    struct event_head event;
    begin_event(&event, kind, profile->head.ref);
    event.lfc = lfc;
    if (notice_buffer.perf_submit(env->ctx, &event, sizeof(event)))
        COUNT(env, notices_lost);
}

INLINE void report_tolerize_limit(struct env *env, struct block *profile, u32 lfc)
{
    if (admit_event(env, profile, &profile->head.event_full_at, SIGN_TOLERIZE))
        report_notice(env, EVENT_TOLERIZE_LIMIT, profile, lfc);
    else
        COUNT(env, notices_limited);
}

INLINE void report_absorption(struct env *env, struct block *profile)
{
    if (within_rate(env, &profile->head.event_full_at))
        report_notice(env, EVENT_PAIRS_ABSORBED, profile, 0);
    else
        COUNT(env, notices_limited);
}

/* Tells the daemon that a call added the pairs in `learnt` to its profile. */
INLINE void report_sequence(struct env *env, struct thread *thread, u64 call, u64 learnt)
{
    struct event_head event;
    begin_event(&event, EVENT_NEW_SEQUENCE, thread->hot.ref);
    add_sequence(&event, thread, call, learnt);
    if (sequence_buffer.perf_submit(env->ctx, &event, sizeof(event)))
        COUNT(env, notices_lost);
}

/* Reporting anomalies and rare calls, from which the daemon makes incidents. */
#pragma once
#include "context.h"
#include "severity.h"
#include "../detect/pairs.h"

#define BURST_LFC 12

BPF_ARRAY(new_call_signs, u32, CALL_CODES); /* by code: its sign minus SIGN_NEW_CALL */

/* The sign (see reserve.h) of a call that its profile has never made. */
INLINE u32 sign_if_new(u32 call)
{
    u32 *sign = new_call_signs.lookup(&call);
    return SIGN_NEW_CALL + (sign ? *sign : 0);
}

/* The most severe sign that applies to an anomaly, or to a rare call if `missing` is 0. */
INLINE u32 sign_of(struct thread *thread, u32 call, u64 missing)
{
    if (!missing)
        return SIGN_RARE_CALL;
    if (thread->call.verdict.new_call)
        return sign_if_new(call);
    if (thread->detect.lfc > BURST_LFC)
        return SIGN_BURST;
    bool is_step =
        missing & 1 && !COMES_ANYWHERE(call) && !COMES_ANYWHERE(thread->hot.window.calls[0]);
    return is_step ? SIGN_STEP : SIGN_ANOMALY;
}

/*
 * Counts an anomaly, which has `missing` pairs, or else a rare call. Returns its event for
 * send_finding(), or NULL if the rate limit drops it.
 */
INLINE struct anomaly_event *begin_finding(struct env *env, struct thread *thread,
                                           struct block *profile, u64 call, u64 missing)
{
    struct counters *counters = env->counters;
    struct anomaly_event *event = finding_scratch(SCRATCH_CALL);
    ADD(*(missing ? &counters->anomalies : &counters->rare_calls), 1);
    struct finding *finding = current_finding();
    if (event && finding) {
        ONCE(finding->sign) = sign_of(thread, call, missing);
        u64 *bucket = missing ? &profile->head.event_full_at : &profile->head.rare_full_at;
        ONCE(finding->admission) = admit_event(env, profile, bucket, ONCE(finding->sign));
    }
    if (!event || !finding || ONCE(finding->admission) == ADMISSION_NONE) {
        ADD(*(missing ? &counters->anomalies_limited : &counters->notices_limited), 1);
        return NULL;
    }
    begin_event(&event->head, missing ? EVENT_ANOMALY : EVENT_RARE_CALL, thread->hot.ref);
    add_sequence(&event->head, thread, call, missing);
    return event;
}

/* Sends a medium or high finding through the spare buffer, when its own buffer is full. */
INLINE bool send_through_spare(struct env *env, struct anomaly_event *event)
{
    u64 size = sizeof(event->head) + ONCE(event->head.text_length);
    OPAQUE(size);
    return severity_of(current_finding()) != SEVERITY_LOW && size <= sizeof(*event) &&
           !sequence_buffer.perf_submit(env->ctx, event, size);
}

/* Sends an event from begin_finding(), and at most once a second the thread's context after it. */
INLINE void send_finding(struct env *env, struct thread *thread, struct anomaly_event *event)
{
    struct counters *counters = env->counters;
    add_cgroup(event);
    event->head.starts_thread = starts_thread(env, event->head.call);
    if (!submit_scratch(env, &event->head, sizeof(event->head)) &&
        !send_through_spare(env, event)) {
        ADD(*(event->head.missing ? &counters->anomalies_lost : &counters->notices_lost), 1);
    } else if (event->head.time - thread->report.described_at > SECOND) {
        thread->report.described_at = event->head.time;
        report_context(env, (struct context_event *)event);
    }
}

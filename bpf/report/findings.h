/* Anomalies and rare calls, which incidents are made of. */
#pragma once
#include "context.h"

/*
 * Counts an anomaly, which has `missing` pairs, or else a rare call. Returns its event for
 * send_finding(), or NULL if the profile is over its rate.
 */
INLINE struct anomaly_event *begin_finding(struct env *env, struct thread *thread,
                                           struct block *profile, u64 call, u64 missing)
{
    struct counters *counters = env->counters;
    struct anomaly_event *event = finding_scratch(SCRATCH_CALL);
    ADD(*(missing ? &counters->anomalies : &counters->rare_calls), 1);
    if (!event ||
        !within_rate(env, missing ? &profile->head.event_debt : &profile->head.rare_debt)) {
        ADD(*(missing ? &counters->anomalies_limited : &counters->notices_limited), 1);
        return NULL;
    }
    begin_event(&event->head, missing ? EVENT_ANOMALY : EVENT_RARE_CALL, thread->hot.ref);
    add_sequence(&event->head, thread, call, missing);
    return event;
}

/* Sends an event from begin_finding(), and at most once a second the thread's context after it. */
INLINE void send_finding(struct env *env, struct thread *thread, struct anomaly_event *event)
{
    struct counters *counters = env->counters;
    add_cgroup(event);
    if (!submit_scratch(env, &event->head, sizeof(event->head))) {
        ADD(*(event->head.missing ? &counters->anomalies_lost : &counters->notices_lost), 1);
    } else if (event->head.time - thread->report.described_at > SECOND) {
        thread->report.described_at = event->head.time;
        report_context(env, (struct context_event *)event);
    }
}

/* Which threads are recorded: as evidence after a finding, or in an operator's record session. */
#pragma once
#include "../core/blocks.h"
#include "../core/thread_cache.h"
#include "../report/severity.h"

/*
 * The bytes that a profile's low-severity findings may record at once, and then each second. Past
 * that they begin no recording, and count in evidence_limited.
 */
#define LOW_BURST (2 << 20)
#define LOW_RATE 4096

BPF_F_TABLE("hash", u32, struct recording, recordings, MAX_RECORDINGS, 0); /* of evidence, by tag */
BPF_CGROUP_ARRAY(session_cgroup, 1);

enum purpose {
    PURPOSE_EVIDENCE,
    PURPOSE_SESSION,
    PURPOSES,
};

INLINE struct recording *find_recording(struct env *env, u32 tag)
{
    return tag == env->control->session.tag ? &env->control->session.recording
                                            : recordings.lookup(&tag);
}

/* Whether the record session covers the current thread. */
INLINE bool is_in_session(struct env *env, struct thread *thread)
{
    struct control *control = env->control;
    if (likely(!control->session.tag))
        return false;
    keep_order(); /* the daemon writes the tag last, and older fields would end the recording */
    if (thread->pid == control->session.client)
        return false;
    if (control->session.scope == SESSION_SCOPE_CGROUP)
        return session_cgroup.check_current_task(0) == 1;
    return control->session.scope == SESSION_SCOPE_ALL ||
           thread->record.session == control->session.tag || thread->pid == control->session.pid;
}

/*
 * Whether the current thread's calls must reach the recorder. In a session on a cgroup all must,
 * since any thread can be moved into it at any moment.
 */
INLINE bool may_be_recorded(struct env *env, struct thread *thread)
{
    return thread->record.evidence || is_in_session(env, thread) ||
           (env->control->session.tag && env->control->session.scope == SESSION_SCOPE_CGROUP);
}

/* The tag under which the current thread is recorded for a purpose, or 0. */
INLINE u32 tag_for(struct env *env, struct thread *thread, enum purpose purpose)
{
    if (purpose == PURPOSE_EVIDENCE)
        return thread->record.evidence;
    return is_in_session(env, thread) ? env->control->session.tag : 0;
}

/* The recording with `tag`, which is one of the thread's tags, or NULL if it has ended. */
INLINE struct recording *recording_for(struct env *env, struct thread *thread, u32 tag, u64 now)
{
    struct recording *recording = tag ? find_recording(env, tag) : NULL;
    if (recording && !recording->ending)
        recording->ending = now > recording->until ? ENDING_TIME
                            : recording->room <= 0 ? ENDING_SIZE
                                                   : ENDING_NONE;
    if (recording && !recording->ending)
        return recording;
    if (tag == thread->record.evidence)
        thread->record.evidence = 0;
    return NULL;
}

/*
 * Charges recorded bytes to a profile's token bucket, if a low-severity finding began the
 * recording.
 */
INLINE void charge(struct recording *recording, u64 bytes)
{
    struct block *profile = find_profile(recording->charged_ref);
    if (profile)
        ADD(profile->evidence_full_at, bytes * (SECOND / LOW_RATE));
}

/*
 * Whether a low-severity finding may begin a recording. Without this limit, a program that always
 * has a few anomalies would always be recorded, though its incident keeps few recordings a day.
 */
INLINE bool may_record_low(struct block *profile, u64 now)
{
    if (profile->evidence_full_at < now)
        profile->evidence_full_at = now;
    return profile->evidence_full_at - now < LOW_BURST / LOW_RATE * SECOND;
}

/*
 * Begins a recording for the current thread, and returns its tag; or 0 if there is no room. Each
 * severity leaves a quarter of the table to the next higher one.
 */
INLINE u32 begin_recording(struct env *env, struct event_head *event, enum severity severity)
{
    struct control_record *record = &env->control->record;
    s64 open = record->evidence_begun - record->evidence_ended;
    if (open >= MAX_RECORDINGS - (s64)(SEVERITY_HIGH - severity) * (MAX_RECORDINGS / 4))
        return 0;
    struct recording recording = {.until = event->time + record->evidence_time,
                                  .room = record->evidence_size,
                                  .charged_ref = severity == SEVERITY_LOW ? event->ref : 0};
    u32 tag = fetch_add(&record->evidence_tags, 1) % 0x7fffffff + 1;
    if (recordings.insert(&tag, &recording))
        return 0;
    ADD(record->evidence_begun, 1);
    return tag;
}

/*
 * Moves the current thread to a new recording. A severe finding needs one even if a low-severity
 * recording is going on, since that is shared with other threads and may be nearly over. The event
 * keeps the old tag, so that the daemon can show the calls that led up to it.
 */
INLINE bool switch_recording(struct env *env, struct thread *thread, struct event_head *event,
                             enum severity severity)
{
    u32 tag = begin_recording(env, event, severity);
    if (!tag)
        return false;
    event->earlier_evidence = thread->record.evidence;
    thread->record.evidence = tag;
    thread->record.is_low = severity == SEVERITY_LOW;
    return true;
}

/*
 * Gives a finding's event the tag of its evidence. A new recording starts for a finding that begins
 * a burst, that follows a long pause, or that may be severe.
 */
INLINE void begin_evidence(struct env *env, struct thread *thread, struct block *profile,
                           struct event_head *event)
{
    struct control *control = env->control;
    struct finding *finding = current_finding();
    bool stands_out =
        finding && finding->admission == ADMISSION_FIRST && finding->sign >= SIGN_BURST;
    bool begins = stands_out || (event->missing && thread->detect.lfc == 1) ||
                  event->time - thread->record.found_at > INCIDENT_GAP_SECONDS * SECOND;
    thread->record.found_at = event->time;
    u32 tag = thread->record.evidence;
    struct recording *old = tag ? recordings.lookup(&tag) : NULL;
    bool goes_on = old && !old->ending && event->time < old->until;
    bool is_outranked = thread->record.is_low && severity_of(finding) != SEVERITY_LOW;
    if (control->record.evidence_time && (goes_on ? is_outranked : begins)) {
        if (severity_of(finding) == SEVERITY_LOW && !may_record_low(profile, event->time))
            COUNT(env, evidence_limited);
        else if (!switch_recording(env, thread, event, severity_of(finding)) && !goes_on)
            COUNT(env, evidence_refused);
    }
    event->evidence = thread->record.evidence;
}

/*
 * Starts to record a thread at an access or an exec. The daemon ends the recording if the event
 * turns out not to be a finding.
 */
INLINE void begin_severe_evidence(struct env *env, struct thread *thread, struct event_head *event)
{
    if (!env->control->record.evidence_time)
        return;
    if (!recording_for(env, thread, thread->record.evidence, event->time) ||
        thread->record.is_low) {
        switch_recording(env, thread, event, SEVERITY_MEDIUM);
        exhaust_cached_budget(event->tid);
    }
    event->evidence = thread->record.evidence;
}

/* Adds a child of the current process to the record session, if the operator named this process. */
INLINE void pass_on_session(struct env *env, struct thread *child)
{
    if (env->control->session.tag && current_pid() == env->control->session.pid)
        child->record.session = env->control->session.tag;
}

/*
 * Marks a thread's entry as a copy of `parent`. An inverted tag in `named_in` means that the
 * recording has a THREAD record for the parent, but none yet for this thread.
 */
INLINE void descend_from(struct thread *thread, u32 parent)
{
    thread->record.parent = parent;
    thread->record.named_in[PURPOSE_EVIDENCE] = ~thread->record.named_in[PURPOSE_EVIDENCE];
    thread->record.named_in[PURPOSE_SESSION] = ~thread->record.named_in[PURPOSE_SESSION];
}

/* Which threads are recorded: as evidence after a finding, or in an operator's record session. */
#pragma once
#include "../core/env.h"

BPF_F_TABLE("hash", u32, struct recording, recordings, 256, 0); /* of evidence, by tag */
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

/* Whether the record session takes in the current thread. */
INLINE bool is_in_session(struct env *env, struct thread *thread)
{
    struct control *control = env->control;
    if (likely(!control->session.tag) || thread->pid == control->session.client)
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

/* The recording with one of a thread's tags, unless it is over. */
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
 * Gives a finding's event the tag of its evidence. A finding that begins a burst, or that follows a
 * long quiet, starts a new recording.
 */
INLINE void begin_evidence(struct env *env, struct thread *thread, struct event_head *event)
{
    struct control *control = env->control;
    bool begins = (event->missing && thread->detect.lfc == 1) ||
                  event->time - thread->record.found_at > INCIDENT_GAP_SECONDS * SECOND;
    thread->record.found_at = event->time;
    u32 tag = thread->record.evidence;
    struct recording *old = tag ? recordings.lookup(&tag) : NULL;
    if (begins && control->record.evidence_time &&
        !(old && !old->ending && event->time < old->until)) {
        struct recording recording = {event->time + control->record.evidence_time,
                                      control->record.evidence_size, 0, 0};
        tag = fetch_add(&control->record.evidence_tags, 1) % 0x7fffffff + 1;
        if (recordings.insert(&tag, &recording))
            COUNT(env, evidence_refused);
        else
            thread->record.evidence = tag;
    }
    event->evidence = thread->record.evidence;
}

/* Adds a child of the current process to the record session, if the operator named this process. */
INLINE void pass_on_session(struct env *env, struct thread *child)
{
    if (env->control->session.tag && current_pid() == env->control->session.pid)
        child->record.session = env->control->session.tag;
}

/* Marks an entry as a copy of `parent`. An inverted tag says that the recording has the parent. */
INLINE void descend_from(struct thread *thread, u32 parent)
{
    thread->record.parent = parent;
    thread->record.named_in[PURPOSE_EVIDENCE] = ~thread->record.named_in[PURPOSE_EVIDENCE];
    thread->record.named_in[PURPOSE_SESSION] = ~thread->record.named_in[PURPOSE_SESSION];
}

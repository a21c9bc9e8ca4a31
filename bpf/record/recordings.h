/* Which threads are recorded: as evidence after a finding, or in an operator's record session. */
#pragma once
#include "../core/env.h"
#include "../core/thread_cache.h"
#include "../report/gravity.h"

#define KEPT_FOR_GRAVER 32 /* how much more room a finding must leave than a graver one */
/* What order alone may have recorded of one user's program: so many bytes, and more each second. */
#define MILD_BURST (2 << 20)
#define MILD_RATE 4096

BPF_F_TABLE("hash", u32, struct recording, recordings, MAX_RECORDINGS, 0); /* of evidence, by tag */
/* The host's is the first. Other holders find theirs by a hash, and may have to share one. */
BPF_F_TABLE("array", u32, struct tally, tallies, TALLIES, MAPPED);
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

INLINE u32 tally_index(struct env *env, enum holder holder, u64 name)
{
    return 1 + hash_in(hash_in(env->control->identity.seed, holder), name) % (TALLIES - 1);
}

INLINE struct tally *tally_of(struct recording *recording, enum holder holder)
{
    u32 index = recording->tallies[holder];
    return tallies.lookup(&index);
}

/* The tally of the user and program behind an event, at one gravity. */
INLINE u32 account_index(struct env *env, struct event_head *event, enum gravity gravity)
{
    return tally_index(env, HOLDER_ACCOUNT, hash_in(hash_in(event->ref, event->uid), gravity));
}

/* Charges some bytes of a recording of evidence to its account. */
INLINE void charge(struct recording *recording, u64 bytes)
{
    struct tally *account = tally_of(recording, HOLDER_ACCOUNT);
    if (account)
        ADD(account->paid_at, bytes * (SECOND / MILD_RATE));
}

/*
 * Whether a finding of order alone may begin a recording. A program that is always a little out of
 * order would otherwise always be recorded, though its incident keeps only a few recordings a day.
 */
INLINE bool may_record_mild(struct env *env, struct event_head *event)
{
    u32 index = account_index(env, event, GRAVITY_LOW);
    struct tally *account = tallies.lookup(&index);
    if (!account)
        return false;
    if (account->paid_at < event->time)
        account->paid_at = event->time;
    return account->paid_at - event->time < MILD_BURST / MILD_RATE * SECOND;
}

INLINE u64 going_on(struct tally *tally)
{
    return (u32)(tally->begun - tally->ended);
}

/*
 * Begins a recording for the current thread if its holders' shares allow it, and returns its tag or
 * 0. Each must leave more room than it takes, so one user's program gets about a quarter of the
 * table, and a user or a program half.
 */
INLINE u32 begin_recording(struct env *env, struct event_head *event, enum gravity gravity)
{
    struct control *control = env->control;
    struct recording recording = {.until = event->time + control->record.evidence_time,
                                  .room = control->record.evidence_size};
    recording.tallies[HOLDER_USER] = tally_index(env, HOLDER_USER, event->uid);
    recording.tallies[HOLDER_PROGRAM] = tally_index(env, HOLDER_PROGRAM, event->ref);
    recording.tallies[HOLDER_ACCOUNT] = account_index(env, event, gravity);
    struct tally *host = tally_of(&recording, HOLDER_HOST);
    if (!host)
        return 0;
    struct tally *user = tally_of(&recording, HOLDER_USER);
    if (!user)
        return 0;
    struct tally *program = tally_of(&recording, HOLDER_PROGRAM);
    if (!program)
        return 0;
    struct tally *account = tally_of(&recording, HOLDER_ACCOUNT);
    if (!account)
        return 0;
    u64 taken = going_on(host) + 2 * going_on(account) + (GRAVITY_HIGH - gravity) * KEPT_FOR_GRAVER;
    if (taken + going_on(user) >= MAX_RECORDINGS || taken + going_on(program) >= MAX_RECORDINGS)
        return 0;
    u32 tag = fetch_add(&control->record.evidence_tags, 1) % 0x7fffffff + 1;
    if (recordings.insert(&tag, &recording))
        return 0;
    ADD(host->begun, 1);
    ADD(user->begun, 1);
    ADD(program->begun, 1);
    ADD(account->begun, 1);
    return tag;
}

/*
 * Moves the current thread to a recording of its own. A mild one is shared with whatever noise
 * began it, and may be nearly over, so it serves a graver finding only as its lead-up.
 */
INLINE bool switch_recording(struct env *env, struct thread *thread, struct event_head *event,
                             enum gravity gravity)
{
    u32 tag = begin_recording(env, event, gravity);
    if (!tag)
        return false;
    event->lead_up = thread->record.evidence;
    thread->record.evidence = tag;
    thread->record.is_mild = gravity == GRAVITY_LOW;
    return true;
}

/*
 * Gives a finding's event the tag of its evidence. A finding that begins a burst, that follows a
 * long quiet, or that may be a grave one starts a new recording.
 */
INLINE void begin_evidence(struct env *env, struct thread *thread, struct event_head *event)
{
    struct control *control = env->control;
    struct finding *finding = current_finding();
    bool stands_out = finding && finding->passage == PASSAGE_FIRST && finding->sign >= SIGN_BURST;
    bool begins = stands_out || (event->missing && thread->detect.lfc == 1) ||
                  event->time - thread->record.found_at > INCIDENT_GAP_SECONDS * SECOND;
    thread->record.found_at = event->time;
    u32 tag = thread->record.evidence;
    struct recording *old = tag ? recordings.lookup(&tag) : NULL;
    bool goes_on = old && !old->ending && event->time < old->until;
    bool is_outranked = thread->record.is_mild && gravity_of(finding) != GRAVITY_LOW;
    if (control->record.evidence_time && (goes_on ? is_outranked : begins)) {
        if (gravity_of(finding) == GRAVITY_LOW && !may_record_mild(env, event))
            COUNT(env, evidence_limited);
        else if (!switch_recording(env, thread, event, gravity_of(finding)) && !goes_on)
            COUNT(env, evidence_refused);
    }
    event->evidence = thread->record.evidence;
}

/* Has a thread recorded from an access or an exec on. The daemon ends that if it is nothing new. */
INLINE void begin_grave_evidence(struct env *env, struct thread *thread, struct event_head *event)
{
    if (!env->control->record.evidence_time)
        return;
    if (!recording_for(env, thread, thread->record.evidence, event->time) ||
        thread->record.is_mild) {
        switch_recording(env, thread, event, GRAVITY_MEDIUM);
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

/* Marks an entry as a copy of `parent`. An inverted tag says that the recording has the parent. */
INLINE void descend_from(struct thread *thread, u32 parent)
{
    thread->record.parent = parent;
    thread->record.named_in[PURPOSE_EVIDENCE] = ~thread->record.named_in[PURPOSE_EVIDENCE];
    thread->record.named_in[PURPOSE_SESSION] = ~thread->record.named_in[PURPOSE_SESSION];
}

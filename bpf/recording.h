/* Which threads are recorded. The tag of an operator's recording has its top bit set. */
#pragma once
#include "maps.h"

INLINE bool is_demanded(struct env *env, struct thread *thread)
{
    struct control *control = env->control;
    if (likely(!control->demand) || thread->pid == control->demand_client)
        return false;
    if (control->demand_scope == DEMAND_CGROUP)
        return scope_cgroup.check_current_task(1) == 1;
    return control->demand_scope == DEMAND_ALL || thread->demanded == control->demand ||
           thread->pid == control->demand_pid;
}

/* A lease would hide a thread's calls, also one that is about to be moved into the cgroup. */
INLINE bool may_be_recorded(struct env *env, struct thread *thread)
{
    return thread->evidence || is_demanded(env, thread) ||
           (env->control->demand && env->control->demand_scope == DEMAND_CGROUP);
}

/* At a finding that begins a burst, or that follows a long quiet. */
INLINE void begin_evidence(struct env *env, struct thread *thread, struct event_head *event)
{
    struct control *control = env->control;
    bool begins = (event->missing && thread->lfc == 1) ||
                  event->time - thread->found_at > INCIDENT_GAP_SECONDS * SECOND;
    thread->found_at = event->time;
    u32 tag = thread->evidence;
    struct recording *old = tag ? recordings.lookup(&tag) : NULL;
    if (begins && control->evidence_time && !(old && !old->ending && event->time < old->until)) {
        struct recording recording = {event->time + control->evidence_time, control->evidence_size,
                                      0, 0};
        tag = fetch_add(&control->evidence_tags, 1) % 0x7fffffff + 1;
        if (recordings.insert(&tag, &recording))
            COUNT(env, evidence_refused);
        else
            thread->evidence = tag;
    }
    event->evidence = thread->evidence;
}

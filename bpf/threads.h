/* Which threads are watched, and which profile each one has. */
#pragma once
#include "leases.h"
#include "lifecycle.h"

enum thread_flag {
    THREAD_EXECED = 1,
    THREAD_NEWBORN = 2,
    THREAD_SIGNAL_DUE = 4,
    THREAD_IN_HANDLER = 8,
    THREAD_SIGRETURN = 16,
    THREAD_SCRIPT = 32, /* only beside THREAD_EXECED */
};

#define SUCCESSORS_FOLLOWED 8

INLINE bool in_cgroup(void)
{
    if (likely(!OPTION(OPTION_CGROUP)))
        return true;
    return scope_cgroup.check_current_task(0) == 1;
}

/* Whether the current thread should have an entry. With --under, having one is what tells. */
INLINE bool belongs_in_scope(struct env *env)
{
    u32 pid = current_pid();
    return !OPTION(OPTION_UNDER) && pid != env->control->daemon && pid != env->control->guardian &&
           in_cgroup();
}

/* Replaces any entry that `tid` has. */
INLINE struct thread *add_thread(struct env *env, u32 tid, struct thread *initial)
{
    if (threads.update(&tid, initial))
        COUNT(env, threads_refused);
    return find_thread(tid);
}

/* The entry of `tid`, made blank if it has none. */
INLINE struct thread *ensure_thread(struct env *env, u32 tid, u32 pid)
{
    struct thread blank = {.pid = pid, .joined_late = true};
    long error = threads.insert(&tid, &blank);
    if (error && error != -EEXIST)
        COUNT(env, threads_refused);
    return find_thread(tid);
}

INLINE void remove_thread(struct env *env, u32 tid)
{
    struct thread *thread = own_thread(tid);
    if (!thread)
        return;
    flush(env, thread, find_profile(thread->ref));
    threads.delete(&tid);
}

/* Forgets where the thread is in its program. The LFC stays. */
INLINE void start_over(struct thread *thread)
{
    empty(&thread->window);
    thread->flags = thread->depth = thread->restart = thread->grace = thread->gap = 0;
}

INLINE void assign_profile(struct thread *thread, u64 ref)
{
    thread->budget = 0;
    thread->excluded = ref == REF_EXCLUDED;
    thread->ref = thread->excluded ? 0 : ref;
}

/* With --under too, the entry stays, without a profile: it is the proof of descent. */
INLINE void leave_cgroup(struct env *env, struct thread *thread)
{
    flush(env, thread, find_profile(thread->ref));
    start_over(thread);
    thread->joined_late = true;
    assign_profile(thread, 0);
    if (!OPTION(OPTION_UNDER))
        remove_thread(env, current_tid());
}

/* The thread's profile, or the one that took its place when the same content was installed anew. */
INLINE struct block *follow_profile(struct thread *thread)
{
#pragma nounroll
    for (int i = 0; i < SUCCESSORS_FOLLOWED; i++) {
        u64 ref = ONCE(thread->ref);
        struct block *profile = find_profile(ref);
        if (profile)
            return profile;
        u64 *successor = ref ? successors.lookup(&ref) : NULL;
        if (!successor)
            break;
        thread->ref = *successor;
    }
    return NULL;
}

/* The last step of a call off the straight path: back onto that path, or on to the recorder. */
INLINE void end_call(struct env *env, struct thread *thread, u32 tid)
{
    if (likely(!may_be_recorded(env, thread)))
        begin_lease(thread, tid);
    else
        stages.call(env->ctx, STAGE_RECORD);
}

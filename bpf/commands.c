/*
 * Commands from the daemon, through a uprobe on libebph.so. Unlike a write to a map from user
 * space, a program can change a profile atomically and look inside the kernel's files.
 */
#include "../libebph/commands.h"
#include "caches.h"
#include "enrol.h"
#include "threads.h"

INLINE void reset(struct block *profile)
{
    struct profile_head *head = &profile->head;
    head->status = STATUS_TRAINING;
    restamp(profile); /* before the testing set goes, or every call would be an anomaly */
    clear_sets(profile);
    head->count = head->train_count = head->last_mod = 0;
    head->anomalies = head->limit_progress = head->normal_at = 0;
    ADD(head->resets, 1);
}

INLINE void discard(struct block *profile)
{
    struct file_id id = profile->head.file;
    u64 *ref = profiles.lookup(&id);
    if (ref && *ref == profile->head.ref)
        profiles.delete(&id);
    profile->head.ref = 0;
}

INLINE enum result refusal(struct block *profile, u64 command, u64 status)
{
    if (command == COMMAND_UNLOCK)
        return status == STATUS_LOCKED ? RESULT_DONE : RESULT_NOT_LOCKED;
    if (command == COMMAND_SENSITIZE)
        return profile->head.normal_at ? RESULT_DONE : RESULT_NEVER_NORMAL;
    return status == STATUS_LOCKED && command <= COMMAND_DELETE ? RESULT_LOCKED : RESULT_DONE;
}

INLINE enum result profile_command(struct env *env, u64 command, u64 ref)
{
    struct block *profile = find_profile(ref);
    if (!profile)
        return RESULT_NO_PROFILE;
    u64 status = ONCE(profile->head.status);
    enum result result = refusal(profile, command, status);
    if (result != RESULT_DONE)
        return result;

    bool ripe = command == COMMAND_RIPEN && is_due(profile);
    bool begins =
        ripe || command == COMMAND_NORMALIZE || (command == COMMAND_LOCK && status < STATUS_NORMAL);
    if (begins || command == COMMAND_SENSITIZE)
        copy_set(profile, begins ? SET_TEST : SET_TRAIN);
    if (begins)
        start_normal(env, profile, ripe ? STATUS_FROZEN : status, STATUS_NORMAL,
                     ripe ? profile->head.due : (s64)bpf_ktime_get_boot_ns());

    /* An operator's order stands even if a thread changed the status meanwhile. */
    switch (command) {
    case COMMAND_SENSITIZE:
        profile->head.limit_progress = 0;
        break;
    case COMMAND_UNLOCK:
    case COMMAND_NORMALIZE:
        profile->head.limit_progress = 0;
        profile->head.status = STATUS_NORMAL;
        break;
    case COMMAND_LOCK:
        profile->head.status = STATUS_LOCKED;
        break;
    case COMMAND_TOLERIZE:
        profile->head.status = STATUS_TRAINING;
        break;
    case COMMAND_RESET:
        reset(profile);
        break;
    case COMMAND_DELETE:
    case COMMAND_DISCARD:
        discard(profile);
        break;
    }
    restamp(profile);
    return RESULT_DONE;
}

INLINE enum result teach(struct env *env, u64 command, u64 ref, u64 detail)
{
    struct block *profile = find_profile(ref);
    if (!profile)
        return RESULT_NO_PROFILE;
    if (command == COMMAND_TEACH_TRIGRAM) {
        count_trigram(profile, detail);
    } else {
        u64 row = give_id(profile, (u16)detail), column = give_id(profile, (u16)(detail >> 16));
        add_pair(env, profile, SET_TRAIN, row, column, detail >> 32);
        add_pair(env, profile, SET_TEST, row, column, detail >> 32);
    }
    restamp(profile);
    return RESULT_DONE;
}

INLINE enum result file_command(struct env *env, u64 command, u64 fd)
{
    struct file_event *event = scratch_event(SCRATCH_COMMAND);
    u64 file = file_of_descriptor(fd);
    if (!event || !file)
        return RESULT_NO_FILE;
    struct file_id id;
    u64 dentry = backing_dentry(read64(file + AT_FILE_DENTRY));
    identify(&id, event, dentry);
    env->control->file = id;
    if (command == COMMAND_ENROL) {
        env->control->ref = enrol(env, event, &id, file, dentry, false);
        return env->control->ref ? RESULT_DONE : RESULT_FULL;
    }
    trace_lineage(env, event, &id, dentry);
    env->control->lineage = event->lineage;
    env->control->ref = known_ref(&id);
    return RESULT_DONE;
}

INLINE enum result adopt(struct env *env, u32 pid, u32 tid, u64 ref)
{
    struct thread *thread = ensure_thread(env, tid, pid);
    if (!thread)
        return RESULT_FULL;
    u64 old = ONCE(thread->ref);
    if (follow_profile(thread))
        return RESULT_DONE;
    /* The thread may exec at this moment, and then its own choice stands. */
    if (__sync_val_compare_and_swap(&thread->ref, old, ref == REF_EXCLUDED ? 0 : ref) == old)
        thread->excluded = ref == REF_EXCLUDED;
    return RESULT_DONE;
}

/* Only while the hooks on calls are detached: the thread must not be using its entry. */
INLINE enum result pause(struct env *env, u32 tid)
{
    struct thread *thread = own_thread(tid);
    if (thread) {
        flush(env, thread, find_profile(thread->ref));
        start_over(thread);
        thread->joined_late = true;
    }
    return RESULT_DONE;
}

/* Removes a thread's entry. A live lease would pass to the next thread with this ID. */
INLINE enum result forget(u32 tid)
{
    exhaust_lease(tid);
    threads.delete(&tid);
    return RESULT_DONE;
}

INLINE enum result mark(struct env *env, u64 command, u32 tid)
{
    struct thread *thread = find_thread(tid);
    if (thread && command == COMMAND_PARDON)
        thread->pardoned = true;
    else if (thread)
        thread->demanded = env->control->demand;
    return RESULT_DONE;
}

INLINE enum result empty_cache(struct env *env, u32 index)
{
    struct cache *cache = lock_cache(index);
    if (!cache)
        return RESULT_LOCKED;
    hand_over(env, cache);
    unlock_cache(cache);
    return RESULT_DONE;
}

/* void ebph_submit(uint64_t command, uint64_t subject, uint64_t detail) */
int on_command(void *ctx)
{
    struct env env;
    if (!open_env(&env, ctx) || current_pid() != env.control->daemon)
        return 0;
    u64 command = DIRECT(u64, ctx, AT_REGS_DI), subject = DIRECT(u64, ctx, AT_REGS_SI);
    u64 detail = DIRECT(u64, ctx, AT_REGS_DX);
    if (command <= COMMAND_DISCARD)
        env.control->result = profile_command(&env, command, subject);
    else if (command <= COMMAND_TEACH_TRIGRAM)
        env.control->result = teach(&env, command, subject, detail);
    else if (command <= COMMAND_ENROL)
        env.control->result = file_command(&env, command, subject);
    else if (command == COMMAND_ADOPT)
        env.control->result = adopt(&env, subject >> 32, subject, detail);
    else if (command == COMMAND_PAUSE)
        env.control->result = pause(&env, subject);
    else if (command == COMMAND_FORGET)
        env.control->result = forget(subject);
    else if (command <= COMMAND_DEMAND)
        env.control->result = mark(&env, command, subject);
    else if (command == COMMAND_HAND_OVER)
        env.control->result = empty_cache(&env, subject);
    return 0;
}

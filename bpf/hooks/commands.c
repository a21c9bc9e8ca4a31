/*
 * Commands from the daemon, through a uprobe on libebph.so. Unlike a write to a map from user
 * space, a program can change a profile atomically and look inside the kernel's files.
 */
#include "../../libebph/commands.h"
#include "common.h"
#include "../identity/assign.h"
#include "../kernel/dentry_table.h"
#include "../record/caches.h"

/* Why a command on a profile cannot be carried out, or RESULT_DONE if it can. */
INLINE enum result refusal(struct block *profile, u64 command, u64 status)
{
    switch (command) {
    case COMMAND_UNLOCK:
        return status == STATUS_LOCKED ? RESULT_DONE : RESULT_NOT_LOCKED;
    case COMMAND_SENSITIZE:
        if (status == STATUS_LOCKED && profile->head.train_size == profile->head.test_size)
            return RESULT_NOTHING_LEARNT;
        return profile->head.normal_at ? RESULT_DONE : RESULT_NEVER_NORMAL;
    case COMMAND_NORMALIZE:
    case COMMAND_TOLERIZE:
    case COMMAND_RESET:
    case COMMAND_DELETE:
        return status == STATUS_LOCKED ? RESULT_LOCKED : RESULT_DONE;
    default:
        return RESULT_DONE;
    }
}

/* Runs a command that changes a profile's life cycle, between begin_change() and end_change(). */
INLINE enum result change_life_cycle(struct env *env, struct block *profile, u64 command)
{
    u64 status = ONCE(profile->head.status);
    enum result result = refusal(profile, command, status);
    if (result != RESULT_DONE)
        return result;

    bool was_due = command == COMMAND_NORMALIZE_IF_DUE && is_due(profile);
    bool begins =
        was_due || command == COMMAND_NORMALIZE || (command == COMMAND_LOCK && !is_testing(status));
    if (begins || command == COMMAND_SENSITIZE)
        copy_set(profile, begins ? SET_TEST : SET_TRAIN);
    if (begins)
        start_testing(env, profile, command == COMMAND_LOCK ? STATUS_LOCKED : STATUS_NORMAL,
                      was_due ? profile->head.due : (s64)bpf_ktime_get_boot_ns());
    if (begins && !is_testing(status))
        report_notice(env, EVENT_START_NORMAL, profile, 0);

    /* An operator's command wins, even if a thread changed the status meanwhile. */
    switch (command) {
    case COMMAND_SENSITIZE:
        profile->head.limit_progress = 0;
        break;
    case COMMAND_UNLOCK:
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
        reset_profile(profile);
        break;
    case COMMAND_DELETE:
        discard_profile(profile);
        break;
    }
    restamp(profile);
    return RESULT_DONE;
}

/* Takes a pair out of a set, given the ids of its calls. Ids and pages stay, as in clear_sets(). */
INLINE void remove_pair(struct block *profile, enum set set, u64 row, u64 column, u64 distance)
{
    struct block *page = row && column ? page_at(profile, square(row, column)) : NULL;
    if (!page)
        return;
    u64 at = cell(row, column), shift = at % 8 * 8 + distance - 1;
    u64 *word = (u64 *)page->pairs[set] + at / 8;
    u64 removed = __sync_fetch_and_and(word, ~(1ULL << shift)) >> shift & 1;
    ADD(*(set == SET_TRAIN ? &profile->head.train_size : &profile->head.test_size), -removed);
}

/* Lowers a trigram's counter. Other CPUs may be raising those that share its word. */
INLINE enum result lower_trigram(struct block *profile, u64 slot, u64 count)
{
    u64 *word = trigram_word(profile, slot), shift = slot % 16 * 4;
    if (!word)
        return RESULT_DONE;
    u64 old = ONCE(*word);
    u64 lowered = (old & ~(15ULL << shift)) | count << shift;
    if (lowered >= old || __sync_val_compare_and_swap(word, old, lowered) == old)
        return RESULT_DONE;
    return RESULT_BUSY;
}

/* Adds a pair to both sets of a profile, or counts a trigram; or undoes either. */
INLINE enum result teach(struct env *env, struct block *profile, u64 command, u64 detail)
{
    enum result result = RESULT_DONE;
    if (command == COMMAND_TEACH_TRIGRAM) {
        count_trigram(env, profile, detail);
    } else if (command == COMMAND_UNTEACH_TRIGRAM) {
        result = lower_trigram(profile, (u32)detail, detail >> 32 & 15);
    } else if (command == COMMAND_UNTEACH_PAIR) {
        u64 row = id_of(profile, (u16)detail), column = id_of(profile, (u16)(detail >> 16));
        if (detail >> 48 == SET_TEST)
            remove_pair(profile, SET_TEST, row, column, (u16)(detail >> 32));
        else
            remove_pair(profile, SET_TRAIN, row, column, (u16)(detail >> 32));
    } else {
        u64 row = give_id(profile, (u16)detail), column = give_id(profile, (u16)(detail >> 16));
        add_pair(env, profile, SET_TRAIN, row, column, detail >> 32);
        add_pair(env, profile, SET_TEST, row, column, detail >> 32);
    }
    restamp(profile);
    return result;
}

INLINE enum result profile_command(struct env *env, u64 command, u64 ref, u64 detail)
{
    struct block *profile = find_profile(ref);
    if (!profile)
        return RESULT_NO_PROFILE;
    if (command == COMMAND_DISCARD)
        discard_profile(profile);
    if (command == COMMAND_DISCARD || command == COMMAND_RESTAMP) {
        restamp(profile);
        return RESULT_DONE;
    }
    if (!begin_change(profile))
        return RESULT_BUSY;
    bool is_teaching = command == COMMAND_TEACH_PAIR || command == COMMAND_TEACH_TRIGRAM ||
                       command == COMMAND_UNTEACH_PAIR || command == COMMAND_UNTEACH_TRIGRAM;
    enum result result = is_teaching ? teach(env, profile, command, detail)
                                     : change_life_cycle(env, profile, command);
    end_change(profile);
    return result;
}

/* Identifies a file that the daemon has open, and for COMMAND_ENROL gives it a profile. */
INLINE enum result file_command(struct env *env, u64 command, u64 fd)
{
    struct file_event *event = scratch_event(SCRATCH_COMMAND);
    u64 file = file_of_descriptor(fd);
    if (!event || !file)
        return RESULT_NO_FILE;
    struct file_id id;
    u64 dentry = backing_dentry(read64(file + AT_FILE_DENTRY));
    identify(&id, event, dentry);
    env->control->answer.file = id;
    if (command == COMMAND_ENROL) {
        env->control->answer.ref = ensure_profile(env, event, &id, file, dentry, false);
        return env->control->answer.ref ? RESULT_DONE : RESULT_FULL;
    }
    compute_lineage(env, event, &id, dentry);
    env->control->answer.lineage = event->lineage;
    env->control->answer.ref = known_ref(&id);
    return RESULT_DONE;
}

/* Starts to watch a running thread, and gives it `ref` unless it has a profile. */
INLINE enum result adopt(struct env *env, u64 subject, u64 ref)
{
    u32 pid = subject % (1ULL << ADOPT_SHARE_BIT) >> 32, tid = subject;
    struct thread *thread = ensure_thread(env, tid, pid, (u8)(subject >> ADOPT_SHARE_BIT));
    if (!thread)
        return RESULT_FULL;
    u64 old = ONCE(thread->hot.ref);
    if (follow_profile(thread))
        return RESULT_HAS_PROFILE;
    /* The thread may exec at this moment, and then the profile from its exec wins. */
    if (__sync_val_compare_and_swap(&thread->hot.ref, old, ref == REF_EXCLUDED ? 0 : ref) != old)
        return RESULT_HAS_PROFILE;
    thread->identity.excluded = ref == REF_EXCLUDED;
    if (subject >> ADOPT_LOADER_BIT && !thread->identity.loading)
        thread->identity.loading = LOADING_POSSIBLE;
    return RESULT_DONE;
}

/* Flushes a thread's pending calls and empties its window. The hooks on calls must be detached. */
INLINE enum result pause(struct env *env, u32 tid)
{
    struct thread *thread = own_thread(tid);
    if (thread) {
        flush(env, thread, find_profile(thread->hot.ref));
        if (thread->identity.loading)
            await_adoption(thread);
        reset_call_history(thread);
        thread->signals.joined_late = true;
    }
    return RESULT_DONE;
}

/*
 * Removes a thread's entry, and clears its cached budget so that a later thread with the same ID
 * does not inherit it.
 */
INLINE enum result forget(u32 tid)
{
    exhaust_cached_budget(tid);
    delete_thread(tid);
    return RESULT_DONE;
}

/* Gives a running thread an origin, unless it already has one. */
INLINE enum result place(u32 tid, u64 detail)
{
    struct thread *thread = find_thread(tid);
    if (!thread || thread->hot.origin > ORIGIN_LAUNCHER)
        return RESULT_DONE;
    thread->hot.origin = detail;
    thread->access.opens_logins = detail >> ADOPT_LOGINS_BIT & 1;
    thread->access.is_user = detail >> ADOPT_USER_BIT & 1;
    if (detail >> ADOPT_AUTHENTICATES_BIT & 1)
        thread->access.helper = HELPER_AUTHENTICATOR;
    /*
     * If the thread has made an exec since the daemon read /proc, keep the exec's more reliable
     * result.
     */
    if (!thread->access.program_size)
        thread->access.runtime = detail >> ADOPT_RUNTIME_BIT;
    thread->access.manager = detail >> ADOPT_MANAGER_BIT;
    exhaust_cached_budget(tid);
    return RESULT_DONE;
}

INLINE enum result clear_lfc(u32 tid)
{
    struct thread *thread = find_thread(tid);
    if (thread) {
        thread->respond.clears_lfc = true;
        thread->hot.budget = 0;
        exhaust_cached_budget(tid);
    }
    return RESULT_DONE;
}

INLINE enum result add_to_session(struct env *env, u32 tid)
{
    struct thread *thread = find_thread(tid);
    if (thread)
        thread->record.session = env->control->session.tag;
    return RESULT_DONE;
}

INLINE enum result empty_cache(struct env *env, u32 index)
{
    struct cache *cache = lock_cache(index);
    if (!cache)
        return RESULT_LOCKED;
    flush_cache(env, cache);
    unlock_cache(cache);
    return RESULT_DONE;
}

/* libebph/libebph.c says what the subject and the detail of each command are. */
INLINE enum result run_command(struct env *env, u64 command, u64 subject, u64 detail)
{
    switch ((enum command)command) {
    case COMMAND_NORMALIZE:
    case COMMAND_TOLERIZE:
    case COMMAND_SENSITIZE:
    case COMMAND_RESET:
    case COMMAND_DELETE:
    case COMMAND_LOCK:
    case COMMAND_UNLOCK:
    case COMMAND_NORMALIZE_IF_DUE:
    case COMMAND_RESTAMP:
    case COMMAND_DISCARD:
    case COMMAND_TEACH_PAIR:
    case COMMAND_TEACH_TRIGRAM:
    case COMMAND_UNTEACH_PAIR:
    case COMMAND_UNTEACH_TRIGRAM:
        return profile_command(env, command, subject, detail);
    case COMMAND_IDENTIFY:
    case COMMAND_ENROL:
        return file_command(env, command, subject);
    case COMMAND_FIND_DENTRIES:
        return find_dentry_table(subject, detail) ? RESULT_DONE : RESULT_NO_FILE;
    case COMMAND_ADOPT:
        return adopt(env, subject, detail);
    case COMMAND_PLACE:
        return place(subject, detail);
    case COMMAND_PAUSE:
        return pause(env, subject);
    case COMMAND_FORGET:
        return forget(subject);
    case COMMAND_CLEAR_LFC:
        return clear_lfc(subject);
    case COMMAND_ADD_TO_SESSION:
        return add_to_session(env, subject);
    case COMMAND_FLUSH_CACHE:
        return empty_cache(env, subject);
    }
    return RESULT_UNANSWERED;
}

/* void ebph_submit(uint64_t command, uint64_t subject, uint64_t detail) */
int on_command(void *ctx)
{
    struct env env;
    if (!open_env(&env, ctx) || current_pid() != env.control->scope.daemon)
        return 0;
    u64 command = FUNCTION_ARGUMENT_1(ctx), subject = FUNCTION_ARGUMENT_2(ctx);
    env.control->answer.result = run_command(&env, command, subject, FUNCTION_ARGUMENT_3(ctx));
    return 0;
}

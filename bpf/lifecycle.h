/* The rules of detection, as in ebph/model/: statuses, counters, the LFC and both limits. */
#pragma once
#include "findings.h"
#include "pairs.h"
#include "response.h"

/* Sends every thread of the profile through judge() at its next call. Do this after the change. */
INLINE void restamp(struct block *profile)
{
    ADD(profile->head.stamp, 1);
}

/* Of several CPUs that try the same change, one succeeds. */
INLINE bool change_status(struct block *profile, u64 from, u64 to)
{
    if (__sync_val_compare_and_swap(&profile->head.status, from, to) != from)
        return false;
    restamp(profile);
    return true;
}

/* Turns a profile normal or locked, with the testing set that it has now. */
INLINE void start_normal(struct env *env, struct block *profile, u64 from, u64 to, s64 boot_time)
{
    profile->head.limit_progress = 0;
    profile->head.normal_count = profile->head.count;
    profile->head.normal_at = boot_time + env->control->wall_offset;
    if (change_status(profile, from, to) && from < STATUS_NORMAL)
        report_notice(env, EVENT_START_NORMAL, profile, 0);
}

INLINE bool is_due(struct block *profile)
{
    return ONCE(profile->head.status) == STATUS_FROZEN &&
           (s64)bpf_ktime_get_boot_ns() >= profile->head.due;
}

/* How many more calls without a new pair would freeze a training profile. */
INLINE s64 calls_to_freeze(struct env *env, struct block *profile)
{
    u64 last_mod = ONCE(profile->head.last_mod), count = ONCE(profile->head.train_count);
    u64 grew_at = count > last_mod ? count - last_mod : 0, factor = env->control->normal_factor;
    return grew_at / 1000 * factor + grew_at % 1000 * factor / 1000 + 1 - count;
}

INLINE void freeze_if_stable(struct env *env, struct block *profile)
{
    if (profile->head.status != STATUS_TRAINING || !profile->head.train_size ||
        calls_to_freeze(env, profile) > 0)
        return;
    profile->head.due = bpf_ktime_get_boot_ns() + env->control->normal_wait;
    change_status(profile, STATUS_TRAINING, STATUS_FROZEN);
}

/*
 * Hands a thread's pending calls to its profile. All of them came before any change that the thread
 * has not noticed yet, which is how they still land on the right side of it.
 */
INLINE void flush(struct env *env, struct thread *thread, struct block *profile)
{
    u64 calls = thread->pending;
    thread->pending = thread->budget = 0;
    if (!calls)
        return;
    ADD(env->counters->syscalls, calls);
    slide_rare_frame(thread, calls);
    if (!profile || thread->resets != profile->head.resets)
        return;
    ADD(profile->head.count, calls);
    if (!thread->learning)
        return;
    ADD(profile->head.train_count, calls);
    if (thread->rarity && thread->set == SET_TRAIN)
        ADD(profile->head.trigram_count, calls);
    if (thread->growths == profile->head.growths)
        ADD(profile->head.last_mod, calls);
    if (thread->stamp == profile->head.stamp)
        freeze_if_stable(env, profile);
}

/* Allows the thread as many quiet calls as can pass without a change of status. */
INLINE void grant_budget(struct env *env, struct thread *thread, struct block *profile)
{
    thread->stamp = ONCE(profile->head.stamp);
    u64 status = ONCE(profile->head.status);
    thread->resets = profile->head.resets;
    thread->growths = profile->head.growths;
    thread->set = status >> 1; /* the testing set for normal and locked */
    thread->rarity = env->control->rarity;
    thread->learning = status != STATUS_LOCKED;
    s64 budget = FLUSH_CALLS;
    if (status == STATUS_TRAINING) {
        s64 left = calls_to_freeze(env, profile) - 1;
        budget = left < 0 ? 0 : left < budget ? left : budget;
    }
    thread->budget = thread->lfc ? 0 : budget;
}

INLINE void slide_frame(struct thread *thread, u64 anomaly)
{
    thread->lfc += anomaly - (thread->frame[1] >> 63);
    thread->frame[1] = thread->frame[1] << 1 | thread->frame[0] >> 63;
    thread->frame[0] = thread->frame[0] << 1 | anomaly;
}

/* Whether some new pairs bear on a profile's status. */
INLINE bool unsettles(struct env *env, struct thread *thread, u64 call, u64 new_pairs)
{
    if (!env->control->settle_on_steps)
        return new_pairs;
    return new_pairs & 1 && !COMES_ANYWHERE(call) && !COMES_ANYWHERE(thread->window.calls[0]);
}

/* Counts a call that the profile trains on, once its pairs are learnt. */
INLINE void train(struct env *env, struct thread *thread, struct block *profile, u64 call,
                  u64 learnt)
{
    ADD(profile->head.train_count, 1);
    if (!unsettles(env, thread, call, learnt)) {
        ADD(profile->head.last_mod, 1);
        return;
    }
    profile->head.last_mod = 0;
    ADD(profile->head.growths, 1);
    if (!change_status(profile, STATUS_FROZEN, STATUS_TRAINING))
        restamp(profile);
}

INLINE void pass_tolerize_limit(struct env *env, struct thread *thread, struct block *profile)
{
    copy_set(profile, SET_TRAIN);
    profile->head.limit_progress = 0;
    restamp(profile);
    if (within_rate(env, &profile->head.event_debt))
        report_notice(env, EVENT_TOLERIZE_LIMIT, profile, thread->lfc);
    else
        COUNT(env, notices_limited);
}

INLINE void count_toward_limit(struct env *env, struct thread *thread, struct block *profile)
{
    if (fetch_add(&profile->head.limit_progress, 1) >= env->control->anomaly_limit &&
        change_status(profile, STATUS_NORMAL, STATUS_TRAINING))
        report_notice(env, EVENT_ANOMALY_LIMIT, profile, thread->lfc);
}

/* Applies the second signal to a call, and tells whether it is to be reported. */
INLINE bool weigh_rarity(struct env *env, struct thread *thread, struct block *profile, u64 call,
                         u64 status)
{
    u64 slot = trigram_slot(&thread->window, call);
    slide_rare_frame(thread, 1);
    if (!env->control->rarity)
        return false;
    if (status < STATUS_NORMAL) {
        if (thread->lfc <= env->control->tolerize_limit) {
            count_trigram(profile, slot);
            ADD(profile->head.trigram_count, 1);
        }
        return false;
    }
    if (!is_rare(profile, slot))
        return false;
    thread->rare_frame[0] |= 1;
    return profile->head.trigram_count >= RARITY_EVIDENT_AFTER &&
           rare_count(thread) > env->control->rarity_limit;
}

/* Checks and counts a call, and tells what is to be done about it. */
INLINE struct verdict judge(struct env *env, struct thread *thread, struct block *profile, u64 call)
{
    u64 status = ONCE(profile->head.status), lfc_before = take_pardon(thread);
    struct verdict verdict = {};
    verdict.missing = missing_pairs(profile, status >> 1, &thread->window, call);
    verdict.anomaly = verdict.missing && status >= STATUS_NORMAL;

    COUNT(env, syscalls);
    ADD(profile->head.count, 1);
    slide_frame(thread, verdict.anomaly);
    if (verdict.anomaly)
        ADD(profile->head.anomalies, 1);
    if (weigh_rarity(env, thread, profile, call, status) || verdict.anomaly)
        verdict.stages |= 1 << STAGE_REPORT;
    u64 limit = env->control->tolerize_limit;
    if (thread->lfc > limit) {
        if (verdict.anomaly && status == STATUS_NORMAL && lfc_before <= limit)
            verdict.stages |= 1 << STAGE_TOLERIZE;
    } else if (status != STATUS_LOCKED) {
        verdict.trains = true;
        if (verdict.missing)
            verdict.stages |= 1 << STAGE_LEARN;
    }
    return verdict;
}

/* Moves the profile's counters and status on by a call that has been judged and learnt. */
INLINE void settle(struct env *env, struct thread *thread, struct block *profile, u64 call)
{
    struct verdict *verdict = &thread->verdict;
    if (verdict->trains) {
        train(env, thread, profile, call, verdict->learnt);
        if (verdict->anomaly && unsettles(env, thread, call, verdict->missing))
            count_toward_limit(env, thread, profile);
        else
            freeze_if_stable(env, profile);
    }
    grant_budget(env, thread, profile);
}

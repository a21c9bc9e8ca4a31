/*
 * The full rules for one call, as in ebph/model/: its verdict, the LFC, the counters,
 * `anomaly_limit` and `tolerize_limit`. Reporting and responding are left to stages/rules.c.
 */
#pragma once
#include "budget.h"

INLINE void slide_frame(struct thread *thread, u64 anomaly)
{
    thread->detect.lfc += anomaly - (thread->detect.frame[1] >> 63);
    push_call(thread->detect.frame, anomaly);
}

INLINE void clear_frame(struct thread *thread)
{
    thread->detect.frame[0] = thread->detect.frame[1] = thread->detect.lfc = 0;
}

INLINE bool last_call_was_anomaly(struct thread *thread)
{
    return thread->detect.frame[0] & 1 && !thread->hot.pending;
}

/* Applies the second signal (rarity) to a call. Returns whether the call must be reported. */
INLINE bool check_rarity(struct env *env, struct thread *thread, struct block *profile, u64 call,
                         u64 status)
{
    u64 slot = trigram_slot(&thread->hot.window, call);
    push_call(thread->hot.rare_frame, 0);
    if (!env->control->detect.rarity)
        return false;
    if (!is_testing(status)) {
        if (thread->detect.lfc <= env->control->detect.tolerize_limit) {
            count_trigram(env, profile, slot);
            ADD(profile->head.trigram_count, 1);
        }
        return false;
    }
    if (!is_rare(trigram_word(profile, slot), slot))
        return false;
    thread->hot.rare_frame[0] |= 1;
    return marked_calls(thread->hot.rare_frame) >= rare_calls_for_finding(env, profile);
}

/* Checks and counts a call. */
INLINE struct verdict judge(struct env *env, struct thread *thread, struct block *profile, u64 call)
{
    u64 status = ONCE(profile->head.status), lfc_before = thread->detect.lfc;
    struct verdict verdict = {};
    keep_order(); /* the set is read after the status that chose it, and before the next one */
    verdict.missing = missing_pairs(profile, checked_set(status), &thread->hot.window, call);
    keep_order();
    /* While another CPU turns the profile normal, the training set is the future testing set. */
    bool turning_normal = thread->call.tried_turning_normal && status == STATUS_FROZEN;
    /* The status is read again, since a reset may have emptied the testing set meanwhile. */
    verdict.anomaly =
        verdict.missing &&
        (turning_normal || (is_testing(status) && is_testing(ONCE(profile->head.status))));

    COUNT(env, syscalls);
    ADD(profile->head.count, 1);
    if (!lfc_before)
        thread->detect.made_sensitive_call = thread->respond.is_severe = false;
    slide_frame(thread, verdict.anomaly);
    if (verdict.anomaly)
        ADD(profile->head.anomalies, 1);
    verdict.rare = check_rarity(env, thread, profile, call, status);
    u64 limit = env->control->detect.tolerize_limit;
    if (thread->detect.lfc > limit)
        verdict.tolerizes = verdict.anomaly && status == STATUS_NORMAL && lfc_before <= limit;
    else
        verdict.trains = status != STATUS_LOCKED && !(turning_normal && verdict.anomaly);
    verdict.busy = is_busy(env, profile);
    return verdict;
}

/* Completes the verdict on a call with missing pairs: is the call itself new to the profile? */
INLINE void check_if_new_call(struct thread *thread, struct block *profile, bool is_sensitive)
{
    struct verdict *verdict = &thread->call.verdict;
    u64 set = checked_set(ONCE(profile->head.status));
    ONCE(verdict->new_call) = is_new_call(profile, set, thread->call.code);
    thread->detect.made_sensitive_call |= verdict->anomaly & verdict->new_call & is_sensitive;
}

/*
 * A busy profile stays normal past `anomaly_limit`, and absorbs what it has learnt. So it must not
 * learn from the calls that follow a sensitive call that it has never made.
 */
INLINE void skip_learning_if_sensitive(struct thread *thread, struct block *profile)
{
    if (thread->call.verdict.busy && thread->detect.made_sensitive_call && thread->detect.lfc &&
        ONCE(profile->head.status) == STATUS_NORMAL)
        thread->call.verdict.trains = false;
}

/* Whether some new pairs affect a profile's status, under the setting `settle_on`. */
INLINE bool affects_status(struct env *env, struct thread *thread, u64 call, u64 new_pairs)
{
    if (env->control->detect.settle_on != SETTLE_ON_STEPS)
        return new_pairs;
    return new_pairs & 1 && !COMES_ANYWHERE(call) && !COMES_ANYWHERE(thread->hot.window.calls[0]);
}

/* Counts a call that the profile trains on, once its pairs are learnt. */
INLINE void train(struct env *env, struct thread *thread, struct block *profile, u64 call,
                  u64 learnt)
{
    ADD(profile->head.train_count, 1);
    if (!affects_status(env, thread, call, learnt)) {
        ADD(profile->head.last_mod, 1);
        return;
    }
    profile->head.last_mod = 0;
    ADD(profile->head.growths, 1);
    bool unfreezes = !thread->call.verdict.busy || thread->call.verdict.new_call;
    if (!unfreezes || !change_status(profile, STATUS_FROZEN, STATUS_TRAINING))
        restamp(profile);
}

/* Counts an anomaly toward `anomaly_limit`. Returns whether the limit is now exceeded. */
INLINE bool passes_limit(struct env *env, struct block *profile)
{
    return fetch_add(&profile->head.limit_progress, 1) >= env->control->detect.anomaly_limit;
}

/*
 * Updates the profile's counters and status for a call that has been judged and learnt. Returns
 * whether the call exceeded `anomaly_limit`.
 */
INLINE bool advance_life_cycle(struct env *env, struct thread *thread, struct block *profile,
                               u64 call)
{
    struct verdict *verdict = &thread->call.verdict;
    bool passed_limit = false;
    if (verdict->trains) {
        train(env, thread, profile, call, verdict->learnt);
        if (!verdict->anomaly || !affects_status(env, thread, call, verdict->missing))
            freeze_if_stable(env, profile);
        else if (!verdict->busy && passes_limit(env, profile))
            passed_limit = change_status(profile, STATUS_NORMAL, STATUS_TRAINING);
    }
    grant_budget(env, thread, profile);
    return passed_limit;
}

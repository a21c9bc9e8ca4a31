/*
 * The fast path. A quiet call is one with nothing new. A thread counts such calls by itself, up to
 * a budget, and flushes the count to its profile later.
 *
 * The invariant: while a thread's stamp equals its profile's and its pending calls are fewer than
 * its budget, the full rules would do nothing with a call whose pairs are known, except count it
 * and apply the second signal. These rules maintain it:
 *
 * - Whoever changes a profile's status, ref, `resets` or `growths`, or takes pairs from the set
 *   that is checked, calls restamp() afterwards. Adding pairs needs none: a quiet call reads them.
 * - grant_budget() reads the stamp before all else, so a change that races with it leaves the
 *   thread with an old stamp, and never with an old status under the new stamp.
 * - A quiet call needs no barrier. With an old stamp, it counts as made before the change. If it
 *   reads a set that is being changed and misses a pair, the full rules read that set again.
 * - A new profile's stamp starts from its serial number, so a block that is reused does not
 *   match a stamp from its earlier profile.
 * - The budget ends before the call that would freeze the profile, or that would lower the LFC. It
 *   is 0 if the profile is due to turn normal, and while the LFC keeps calls from being learnt or
 *   may bring a response.
 * - flush() ends the budget, and comes before a call is judged and before an exec or an exit.
 *
 * What the stamp does not cover is late by at most FLUSH_CALLS calls of each thread: a profile's
 * counts, a freeze that several threads bring about together, and a change of settings.
 */
#pragma once
#include "lifecycle.h"
#include "rarity.h"
#include "../core/window.h"

#define FLUSH_CALLS 256

/* The fast path: counts a call if it is quiet. It writes only `hot`, and at most a trigram. */
INLINE bool take_fast_path(struct thread_hot *hot, u64 call)
{
    struct block *profile = block_at(hot->ref);
    if (unlikely(!profile || hot->pending >= hot->budget || profile->head.stamp != hot->stamp))
        return false;
    if (unlikely(!in_first_page(profile, hot->set, &hot->window, call)) &&
        missing_pairs(profile, hot->set, &hot->window, call))
        return false;
    if (unlikely(hot->rarity) && !check_rarity_fast(hot, profile, call))
        return false;
    hot->pending++;
    slide_window(&hot->window, call);
    return true;
}

/* Brings a thread's frames up to date with its pending calls, which the caller then clears. */
INLINE void push_pending_calls(struct thread *thread)
{
    push_quiet_calls(thread->detect.frame, thread->hot.pending);
    if (!thread->hot.rarity)
        push_quiet_calls(thread->hot.rare_frame, thread->hot.pending);
}

/*
 * Adds a thread's pending calls to its profile's counters. If the profile has changed since the
 * thread last checked, the calls count as made before that change.
 */
INLINE void flush(struct env *env, struct thread *thread, struct block *profile)
{
    u64 calls = thread->hot.pending;
    push_pending_calls(thread);
    thread->hot.pending = thread->hot.budget = 0;
    if (!calls)
        return;
    ADD(env->counters->syscalls, calls);
    if (!profile || thread->detect.resets != profile->head.resets)
        return;
    ADD(profile->head.count, calls);
    if (!thread->detect.learning)
        return;
    ADD(profile->head.train_count, calls);
    if (thread->hot.rarity && thread->hot.set == SET_TRAIN)
        ADD(profile->head.trigram_count, calls);
    if (thread->detect.growths == profile->head.growths)
        ADD(profile->head.last_mod, calls);
    if (thread->hot.stamp == profile->head.stamp)
        freeze_if_stable(env, profile);
}

/* How many calls after an anomaly may take the fast path. */
INLINE u64 budget_after_anomaly(struct env *env, struct thread *thread, struct block *profile)
{
    u64 response = profile->head.response ? profile->head.response : env->control->respond.mode;
    if (response != RESPONSE_OFF || thread->detect.made_sensitive_call ||
        thread->detect.lfc > env->control->detect.tolerize_limit)
        return 0;
    return calls_until_one_leaves(thread->detect.frame);
}

/* Allows the thread as many quiet calls as can pass without a change of status. */
INLINE void grant_budget(struct env *env, struct thread *thread, struct block *profile)
{
    thread->hot.stamp = ONCE(profile->head.stamp);
    keep_order(); /* the stamp before all else, as above */
    u64 status = ONCE(profile->head.status);
    thread->detect.resets = profile->head.resets;
    thread->detect.growths = profile->head.growths;
    thread->hot.set = checked_set(status);
    thread->hot.rarity = env->control->detect.rarity ? rare_calls_for_finding(env, profile) : 0;
    thread->detect.learning = status != STATUS_LOCKED;
    s64 budget = thread->detect.lfc ? budget_after_anomaly(env, thread, profile) : FLUSH_CALLS;
    if (status == STATUS_TRAINING) {
        s64 left = calls_to_freeze(env, profile) - 1;
        budget = left < 0 ? 0 : left < budget ? left : budget;
    }
    thread->hot.budget = is_due(profile) ? 0 : budget;
}

/* A profile's status, and the changes from one to another, as in ebph/model/profile.py. */
#pragma once
#include "pairs.h"

/* Whether calls are checked against the testing set, and so can be anomalies. */
INLINE bool is_testing(u64 status)
{
    return status == STATUS_NORMAL || status == STATUS_LOCKED;
}

INLINE enum set checked_set(u64 status)
{
    return is_testing(status) ? SET_TEST : SET_TRAIN;
}

/*
 * Makes each of the profile's threads leave the fast path at its next call. budget.h says when this
 * is required.
 */
INLINE void restamp(struct block *profile)
{
    keep_order(); /* ADD() is no barrier, and the change must be visible before the stamp */
    ADD(profile->head.stamp, 1);
}

/*
 * Changes the status if it is `from`, and returns whether it did. If several CPUs try the same
 * change, only one succeeds.
 */
INLINE bool change_status(struct block *profile, u64 from, u64 to)
{
    if (__sync_val_compare_and_swap(&profile->head.status, from, to) != from)
        return false;
    restamp(profile);
    return true;
}

/*
 * Tries to lock a profile for copying or emptying its sets, without waiting. The reason for the
 * change must be checked again under the lock: a late copy would bring into the testing set the
 * anomalies that training has learnt meanwhile.
 */
INLINE bool begin_change(struct block *profile)
{
    return !__sync_val_compare_and_swap(&profile->changing, 0, 1);
}

INLINE void end_change(struct block *profile)
{
    keep_order(); /* so that the next change finds this one complete */
    ONCE(profile->changing) = 0;
}

/*
 * Makes a profile normal or locked, after its testing set was copied under the same lock. It does
 * so even if another call has just unfrozen the profile, since the old testing set is gone.
 */
INLINE void start_testing(struct env *env, struct block *profile, u64 status, s64 boot_time)
{
    profile->head.limit_progress = 0;
    profile->head.normal_count = profile->head.count;
    profile->head.normal_at = boot_time + env->control->wall_offset;
    keep_order(); /* judge() must not find this status with half of the testing set */
    ONCE(profile->head.status) = status;
    restamp(profile);
}

/*
 * Whether a profile is frozen, and has waited long enough to turn normal. The CPU may read `due`
 * before the status and get an old value, so turn_normal_if_due() checks again after a barrier.
 */
INLINE bool is_due(struct block *profile)
{
    return ONCE(profile->head.status) == STATUS_FROZEN &&
           (s64)bpf_ktime_get_boot_ns() >= profile->head.due;
}

/* How many more calls without a new pair would freeze a training profile. */
INLINE s64 calls_to_freeze(struct env *env, struct block *profile)
{
    u64 last_mod = ONCE(profile->head.last_mod), count = ONCE(profile->head.train_count);
    u64 grew_at = count > last_mod ? count - last_mod : 0,
        factor = env->control->detect.normal_factor;
    u64 enough = grew_at / 1000 * factor + grew_at % 1000 * factor / 1000 + 1;
    if (env->control->detect.settle_on == SETTLE_ON_AUTO && enough > BUSY_CALLS)
        enough = BUSY_CALLS;
    return enough - count;
}

/*
 * Whether a profile is busy: it has made so many calls that it no longer waits for new pairs to
 * stop.
 */
INLINE bool is_busy(struct env *env, struct block *profile)
{
    return env->control->detect.settle_on == SETTLE_ON_AUTO &&
           ONCE(profile->head.train_count) >= BUSY_CALLS;
}

INLINE void freeze_if_stable(struct env *env, struct block *profile)
{
    if (profile->head.status != STATUS_TRAINING || !profile->head.train_size ||
        calls_to_freeze(env, profile) > 0)
        return;
    profile->head.due = bpf_ktime_get_boot_ns() + env->control->detect.normal_wait;
    change_status(profile, STATUS_TRAINING, STATUS_FROZEN);
}

/* Turns a profile normal if it is due and no other CPU is changing it. Returns whether it did. */
INLINE bool turn_normal_if_due(struct env *env, struct block *profile)
{
    if (!begin_change(profile))
        return false;
    bool due = is_due(profile);
    if (due) {
        copy_set(profile, SET_TEST);
        start_testing(env, profile, STATUS_NORMAL, profile->head.due);
    }
    end_change(profile);
    return due;
}

/*
 * Overwrites one set of a normal profile with the other, and returns whether it did. SET_TRAIN
 * discards what the profile has learnt since it turned normal, and SET_TEST accepts it. Nothing
 * happens if a command has changed the status meanwhile.
 */
INLINE bool copy_set_if_normal(struct block *profile, enum set to)
{
    if (!begin_change(profile))
        return false;
    bool normal = ONCE(profile->head.status) == STATUS_NORMAL;
    if (normal) {
        copy_set(profile, to);
        profile->head.limit_progress = 0;
        restamp(profile);
    }
    end_change(profile);
    return normal;
}

/* Erases all that a profile has learnt. The caller must call restamp() afterwards. */
INLINE void reset_profile(struct block *profile)
{
    struct profile_head *head = &profile->head;
    head->status = STATUS_TRAINING;
    restamp(profile);
    /* Both must be visible before the testing set is cleared, or every call would be an anomaly. */
    keep_order();
    clear_sets(profile);
    head->count = head->train_count = head->last_mod = 0;
    head->anomalies = head->limit_progress = head->normal_at = 0;
    ADD(head->resets, 1);
}

/*
 * What a profile may still send once a flood has taken it over its rate, as in ebph/model/rate.py.
 *
 * Each event has a sign: what it can add to an incident. A process's first event with each sign
 * passes, and again when its incident may have ended. So that ever-new processes stay bounded, it
 * also takes a token from three buckets for that sign: its parent's, its user's and the profile's.
 * Each holds more than the one before, so a flood empties its own first.
 */
#pragma once
#include "../core/env.h"

#define SIGN_ANOMALY 0
#define SIGN_RARE_CALL 1
#define SIGN_STEP 2
#define SIGN_TOLERIZE 3
#define SIGN_RESPONSE 4 /* plus an enum event */
#define SIGN_BURST 16   /* those above it can make an incident grave */
#define SIGN_EXEC 17
#define SIGN_NEW_CALL 18       /* and up, by `new_call_signs` */
#define SIGN_SENSITIVE_CALL 34 /* and up */

#define PARENT_RATE 1
#define PARENT_BURST 64
#define USER_RATE 2
#define USER_BURST 128
#define PROFILE_RATE 8
#define PROFILE_BURST 512

_Static_assert(SIGN_RESPONSE + EVENT_REFUSE_EXEC < SIGN_BURST, "signs overlap");

enum level {
    LEVEL_PROCESS,
    LEVEL_PARENT,
    LEVEL_USER,
    LEVEL_PROFILE,
};

/* By bucket_key(): the boot time at which a bucket is full again. One that is not here is full. */
BPF_TABLE("lru_hash", u64, u64, reserves, 16384);

/* Whether an event is sent, and when its process last had its sign. */
enum passage {
    PASSAGE_NONE,
    PASSAGE_REPEAT, /* just now */
    PASSAGE_AGAIN,  /* so long ago that its incident may have ended */
    PASSAGE_FIRST,  /* never */
};

/*
 * Adds a value to a hash, which begins as the daemon's seed so that no user can aim at another's.
 * After one multiplication a value's top bit would change the same two bits whatever the seed, and
 * the next value could undo that.
 */
INLINE u64 hash_in(u64 hash, u64 value)
{
    hash = (hash ^ value) * TRIGRAM_MULTIPLIER;
    hash = (hash ^ hash >> 32) * TRIGRAM_MULTIPLIER;
    return hash ^ hash >> 32;
}

/*
 * The current thread's bucket at a level, given a hash of its profile and its sign. It is worked
 * out at each use, since on_exec() has little stack to spare.
 */
INLINE u64 bucket_key(u64 subject, enum level level)
{
    u64 uid = level == LEVEL_PROFILE ? 0 : (u32)bpf_get_current_uid_gid(), pid = 0;
    if (level == LEVEL_PROCESS)
        pid = current_pid();
    else if (level == LEVEL_PARENT)
        pid = read32(read64(bpf_get_current_task() + AT_TASK_PARENT) + AT_TASK_TGID);
    return hash_in(hash_in(subject, level), uid << 32 | pid);
}

INLINE u64 full_at(u64 key)
{
    u64 *time = reserves.lookup(&key);
    return time ? *time : 0;
}

INLINE bool set_full_at(u64 key, u64 time)
{
    return !reserves.update(&key, &time);
}

/* When a bucket will be full again if a token is taken now, or 0 if it has none. */
INLINE u64 after_token(u64 full, u64 now, u64 interval, u64 burst)
{
    u64 later = (full > now ? full : now) + interval;
    return later - now > interval * burst ? 0 : later;
}

/* Takes a token from one of a profile's buckets, so that its flood leaves room for the others. */
INLINE bool within_rate(struct env *env, u64 *bucket)
{
    u64 later = after_token(*bucket, bpf_ktime_get_boot_ns(), env->control->report.event_interval,
                            env->control->report.event_burst);
    if (later)
        *bucket = later;
    return later;
}

/* Takes a token from each of the buckets that a process shares, or from none if one is empty. */
INLINE bool draw_on_reserve(u64 subject, u64 now)
{
    u64 parent = after_token(full_at(bucket_key(subject, LEVEL_PARENT)), now, SECOND / PARENT_RATE,
                             PARENT_BURST);
    if (!parent)
        return false;
    u64 user =
        after_token(full_at(bucket_key(subject, LEVEL_USER)), now, SECOND / USER_RATE, USER_BURST);
    if (!user)
        return false;
    u64 profile = after_token(full_at(bucket_key(subject, LEVEL_PROFILE)), now,
                              SECOND / PROFILE_RATE, PROFILE_BURST);
    return profile && set_full_at(bucket_key(subject, LEVEL_PROFILE), profile) &&
           set_full_at(bucket_key(subject, LEVEL_USER), user) &&
           set_full_at(bucket_key(subject, LEVEL_PARENT), parent);
}

/* Whether the current thread's event is sent: by one of its profile's buckets, or the reserve. */
INLINE enum passage passage_for(struct env *env, struct block *profile, u64 *bucket, u32 sign)
{
    u64 subject = hash_in(hash_in(env->control->identity.seed, profile->head.ref), sign);
    u64 now = bpf_ktime_get_boot_ns(), again_at = full_at(bucket_key(subject, LEVEL_PROCESS));
    bool passes = within_rate(env, bucket);
    if (now < again_at)
        return passes ? PASSAGE_REPEAT : PASSAGE_NONE;
    if (!passes && !draw_on_reserve(subject, now))
        return PASSAGE_NONE;
    /* If this fails, the next event is a first one too, and the shared buckets still bound them. */
    set_full_at(bucket_key(subject, LEVEL_PROCESS), now + INCIDENT_GAP_SECONDS * SECOND);
    return again_at ? PASSAGE_AGAIN : PASSAGE_FIRST;
}

/*
 * The rate limit on a profile's events, and the reserve that keeps a flood from hiding a finding.
 * ebph/model/rate.py has the same rules.
 *
 * Each event has a sign: a number for what it would add to an incident, such as "an exec" or "a
 * first call of ptrace". When a profile is over its rate, a process's first event with each sign is
 * still sent, and so is the first after its incident may have ended. Those events come out of the
 * reserve: a token bucket for each profile, sign and workload. So a flood of new processes is
 * bounded too, and uses up only its own workload's reserve.
 */
#pragma once
#include "../core/threads.h"
#include "../kernel/cgroups.h"

#define SIGN_ANOMALY 0
#define SIGN_RARE_CALL 1
#define SIGN_STEP 2
#define SIGN_TOLERIZE 3
#define SIGN_RESPONSE 4 /* plus an enum event */
#define SIGN_BURST 16   /* signs above this can make an incident medium or high */
#define SIGN_EXEC 17
#define SIGN_NEW_CALL 18       /* and up: new calls that are not sensitive share 16 signs */
#define SIGN_SENSITIVE_CALL 34 /* and up: one for each sensitive call */

/*
 * A reserve allows this many events at once, and then RESERVE_RATE each second. Further ones count
 * in anomalies_limited or notices_limited.
 */
#define RESERVE_BURST 64
#define RESERVE_RATE 1

_Static_assert(SIGN_RESPONSE + EVENT_REFUSE_EXEC < SIGN_BURST, "signs overlap");

/*
 * By a hash of a profile, a sign, and a process or a workload: the boot time at which that bucket
 * is full again. A bucket that is not here is full, so an eviction can only let more events
 * through.
 */
BPF_TABLE("lru_hash", u64, u64, reserves, 16384);

/* Whether an event is sent, and if so, when its process last sent one with the same sign. */
enum admission {
    ADMISSION_NONE,
    ADMISSION_REPEAT, /* within the last INCIDENT_GAP_SECONDS */
    ADMISSION_AGAIN,  /* so long ago that its incident may have ended */
    ADMISSION_FIRST,  /* never */
};

/*
 * Adds a value to a hash. Each hash begins with the daemon's secret seed, so that no user can cause
 * a collision on purpose. It takes two rounds: after one, a value's top bit would flip the same two
 * bits whatever the seed, and the next value could undo that.
 */
INLINE u64 hash_in(u64 hash, u64 value)
{
    hash = (hash ^ value) * TRIGRAM_MULTIPLIER;
    hash = (hash ^ hash >> 32) * TRIGRAM_MULTIPLIER;
    return hash ^ hash >> 32;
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

/* Takes a token from one of a profile's buckets, which follow `event_rate` and `event_burst`. */
INLINE bool within_rate(struct env *env, u64 *bucket)
{
    u64 later = after_token(*bucket, bpf_ktime_get_boot_ns(), env->control->report.event_interval,
                            env->control->report.event_burst);
    if (later)
        *bucket = later;
    return later;
}

/*
 * Identifies the current workload: by the thread's origin, or by its cgroup if it has no origin
 * yet.
 */
INLINE u64 current_workload(void)
{
    struct thread *thread = find_thread(current_tid());
    u64 origin = thread ? thread->hot.origin : ORIGIN_UNKNOWN;
    return origin > ORIGIN_LAUNCHER ? origin : ~current_cgroup_id();
}

/* Takes a token from the current workload's reserve. `subject` hashes a profile and a sign. */
INLINE bool take_from_reserve(u64 subject, u64 now)
{
    u64 key = hash_in(~subject, current_workload());
    u64 later = after_token(full_at(key), now, SECOND / RESERVE_RATE, RESERVE_BURST);
    return later && set_full_at(key, later);
}

/* Decides whether to send the current thread's event: within the rate, or from the reserve. */
INLINE enum admission admit_event(struct env *env, struct block *profile, u64 *bucket, u32 sign)
{
    u64 subject = hash_in(hash_in(env->control->identity.seed, profile->head.ref), sign);
    u64 now = bpf_ktime_get_boot_ns(), again_at = full_at(hash_in(subject, current_pid()));
    bool passes = within_rate(env, bucket);
    if (now < again_at)
        return passes ? ADMISSION_REPEAT : ADMISSION_NONE;
    if (!passes && !take_from_reserve(subject, now))
        return ADMISSION_NONE;
    /* If this fails, the next event is a first one too, and the reserve still bounds them. */
    set_full_at(hash_in(subject, current_pid()), now + INCIDENT_GAP_SECONDS * SECOND);
    return again_at ? ADMISSION_AGAIN : ADMISSION_FIRST;
}

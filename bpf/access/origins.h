/* The table of origins. ebph/daemon/baselines/ names them, and frees those that are idle. */
#pragma once
#include "../core/env.h"
#include "../report/reserve.h"

#define ORIGIN_WAYS 16

_Static_assert(DAEMON_ORIGINS + KERNEL_ORIGINS <= 1 << 16, "a thread's `origin` has 16 bits");

BPF_F_TABLE("array", u32, struct origin, origins, DAEMON_ORIGINS + KERNEL_ORIGINS, MAPPED);

INLINE struct origin *origin_at(u32 index)
{
    return origins.lookup(&index);
}

/* Whether an origin's policy skips accesses of this kind. */
INLINE bool is_unchecked(struct origin *origin, u32 kind)
{
    return origin->policy.unchecked >> kind & 1;
}

/* By code: whether a sensitive call is left to a baseline that watches CHANGING_KINDS. */
BPF_ARRAY(judged_calls, u32, CALL_CODES);
#define CHANGING_KINDS (1 << KIND_RUN | 1 << KIND_WRITE | 1 << KIND_CONNECT | 1 << KIND_PRIVILEGE)

/* Whether a call is as severe as its object is to its baseline. See model/findings/severity.py. */
INLINE bool is_judged_as_access(u32 index, u32 call)
{
    struct origin *origin = origin_at(index);
    u32 *is_judged = judged_calls.lookup(&call);
    return origin && is_judged && *is_judged &&
           (origin->policy.watched & CHANGING_KINDS) == CHANGING_KINDS;
}

/*
 * Returns the index of the origin with `key`, creating it if necessary, or ORIGIN_UNKNOWN if the
 * table has no room.
 */
INLINE u32 claim_origin(u64 key)
{
    u32 first = DAEMON_ORIGINS + (key >> 32) % (KERNEL_ORIGINS / ORIGIN_WAYS) * ORIGIN_WAYS;
    key |= 1;
#pragma nounroll
    for (u32 step = 0; step < 2 * ORIGIN_WAYS; step++) {
        u32 index = first + step % ORIGIN_WAYS;
        struct origin *origin = origin_at(index);
        if (origin && step >= ORIGIN_WAYS)
            __sync_val_compare_and_swap(&origin->key, 0, key);
        if (origin && ONCE(origin->key) == key)
            return index;
    }
    return ORIGIN_UNKNOWN;
}

/* Refusing a program that a locked baseline does not have. */
#pragma once
#include "mode.h"

/* What each locked baseline may run. The daemon keeps it. */
BPF_LPM_TRIE(runnable, struct runnable_key, u8, 1 << 20);

/* Whether a workload may run the program whose path, with its NUL if that fits, is in `key`. */
INLINE bool is_runnable(struct runnable_key *key, struct orders *orders)
{
    key->bits = 8 * (sizeof(*key) - sizeof(key->bits));
    key->workload = orders->workload;
    return runnable.lookup(key);
}

/* Whether a thread that has `profile`, or none, may never be refused a program. */
INLINE bool is_protected(struct thread *thread, struct block *profile)
{
    return profile ? !profile->head.may_respond : thread->access.opens_logins;
}

/* What would be done about a program outside the current thread's baseline. */
INLINE enum response response_to_programs(struct env *env, struct orders *orders)
{
    return orders->workload ? response_in_force(env, orders->response) : RESPONSE_OFF;
}

/* Refusing a program that a locked baseline does not have. */
#pragma once
#include "mode.h"

/* The programs that each locked baseline may run. The daemon fills this map. */
BPF_LPM_TRIE(runnable, struct runnable_key, u8, 1 << 20);

/* Whether a workload may run the program at a path in kernel memory, whose last name is `name`. */
INLINE bool is_runnable(struct access_policy *policy, char *path, char *name)
{
    struct runnable_key key = {.bits = 8 * (sizeof(key) - sizeof(key.bits)),
                               .workload = policy->workload};
    bpf_probe_read_kernel(key.path, sizeof(key.path), path);
    if (runnable.lookup(&key))
        return true;
    bpf_probe_read_kernel_str(key.name, sizeof(key.name), name);
    return runnable.lookup(&key);
}

/* Whether a thread is exempt from having programs refused. `profile` may be NULL. */
INLINE bool is_protected(struct thread *thread, struct block *profile)
{
    return profile ? !profile->head.may_respond : thread->access.opens_logins;
}

/* The response to a program that is not in the current thread's baseline. */
INLINE enum response response_to_programs(struct env *env, struct access_policy *policy)
{
    if (!policy->workload)
        return RESPONSE_OFF;
    return response_in_force(env, policy->response, env->control->respond.refuses_programs);
}

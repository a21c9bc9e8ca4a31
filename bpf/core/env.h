/* The control struct, the counters and the slots of scratch space, which every feature uses. */
#pragma once
#include "../kernel/calls.h"

BPF_F_TABLE("array", u32, struct control, control_map, 1, MAPPED);
/* By CPU. It is memory-mapped, since a lookup through bpf(2) can make the kernel skip hooks. */
BPF_F_TABLE("array", u32, struct counters, counter_map, SIZED_AT_LOAD, MAPPED);

/*
 * Programs can preempt one another, but none runs twice at once on a CPU. So each one that needs
 * scratch space has its own slot in the per-CPU maps: add OPTION_COPY for those that have copies.
 */
enum scratch {
    SCRATCH_CALL,
    SCRATCH_COMMAND,
    SCRATCH_RING,
    SCRATCH_EXEC = SCRATCH_RING + RING_HOOKS,
    SCRATCH_FORK = SCRATCH_EXEC + HOOK_COPIES,
    SCRATCH_SLOTS = SCRATCH_FORK + HOOK_COPIES,
};

/* What every program needs once it leaves the fast path. */
struct env {
    void *ctx;
    struct control *control;
    struct counters *counters;
};

INLINE bool open_env(struct env *env, void *ctx)
{
    u32 zero = 0, cpu = bpf_get_smp_processor_id();
    env->ctx = ctx;
    env->control = control_map.lookup(&zero);
    if (!env->control)
        return false;
    env->counters = counter_map.lookup(&cpu);
    return env->counters;
}

#define COUNT(env, counter) ADD((env)->counters->counter, 1)

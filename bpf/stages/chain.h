/*
 * A call that needs more than the fast path passes through a chain of small programs, the stages,
 * which are joined by tail calls. The files of this folder hand a call on in this order:
 *
 *     accesses.c -> [names.c or sockets.c] -> sightings.c -> loaders.c -> rules.c -> recording.c
 *
 * A call can skip any of them. If it makes several accesses, the stage that begins one stores in
 * the access's `next_stage` which stage is to begin the next, and sightings.c returns there.
 *
 * The verifier walks a loop once for each state in which it can be reached, so in one program the
 * costs of successive loops multiply, by a factor that depends on the compiler. Across a tail call
 * they only add. So each long loop has a program of its own, and one stage passes data to the next
 * through a map, whose contents the verifier does not track.
 */
#pragma once
#include "../core/threads.h"

BPF_PROG_ARRAY(stages, SIZED_AT_LOAD); /* by enum stage */

/* What a stage of an access works on. */
struct seen_call {
    struct env env;
    struct thread *thread;
};

INLINE bool open_access_stage(struct seen_call *call, void *ctx)
{
    call->thread = find_thread(current_tid());
    return call->thread && open_env(&call->env, ctx);
}

INLINE int go_to_stage(void *ctx, u32 stage)
{
    stages.call(ctx, stage);
    return PASS_ON;
}

/*
 * The programs on fexit share the stages' scratch space, and some kernels let one preempt another.
 * So a call locks its CPU's stages, and one that finds them locked is skipped and counted. The lock
 * expires after a second, in case a call never reaches its last stage.
 */
BPF_PERCPU_ARRAY(stages_taken_at, u64, 1);

INLINE bool begin_stages(struct env *env)
{
    u32 zero = 0;
    u64 *taken_at = stages_taken_at.lookup(&zero);
    u64 old = taken_at ? ONCE(*taken_at) : 0, now = bpf_ktime_get_boot_ns();
    if (taken_at && now - old > SECOND && __sync_val_compare_and_swap(taken_at, old, now) == old)
        return true;
    COUNT(env, hook_runs_skipped);
    return false;
}

INLINE int end_stages(void)
{
    u32 zero = 0;
    u64 *taken_at = OPTION(OPTION_FEXIT) ? stages_taken_at.lookup(&zero) : NULL;
    if (taken_at)
        ONCE(*taken_at) = 0;
    return PASS_ON;
}

/*
 * The stages before those of rules.c, for a thread that may run a program through its loader:
 *
 *     follow_loader -> [change_profile -> start_program] -> continue
 */
#include "calls.h"
#include "../detect/prologue.h"
#include "../identity/loaders.h"

/* Follows what a loader does, until a call is its program's. */
int on_follow_loader(void *ctx)
{
    struct thread *thread = find_thread(current_tid());
    if (!thread)
        return PASS_ON;
    void *task = bpf_get_current_task_btf();
    bool is_32_bit = is_compat(task);
    if (thread->identity.loading == LOADING_POSSIBLE) {
        examine_executable(thread, is_32_bit);
        return go_to_stage(ctx, thread->identity.loading ? STAGE_FOLLOW_LOADER : STAGE_CONTINUE);
    }
    bool arrived = follow_loader(thread, call_registers(ctx, task), is_32_bit);
    return go_to_stage(ctx, arrived ? STAGE_CHANGE_PROFILE : STAGE_CONTINUE);
}

/* Moves the thread from the loader's profile to the program's. */
int on_change_profile(void *ctx)
{
    struct env env;
    struct thread *thread = find_thread(current_tid());
    if (!thread || !open_env(&env, ctx))
        return PASS_ON;
    flush(&env, thread, find_profile(thread->hot.ref));
    u64 file = loaded_file(thread);
    await_adoption(thread);
    if (file)
        run_file(&env, thread, file, SCRATCH_CALL);
    return go_to_stage(ctx, STAGE_START_PROGRAM);
}

/* Counts a run of the program, and adjusts the window that it begins with. */
int on_start_program(void *ctx)
{
    struct thread *thread = find_thread(current_tid());
    struct block *profile = thread ? find_profile(thread->hot.ref) : NULL;
    if (!profile)
        return go_to_stage(ctx, STAGE_CONTINUE);
    if (!(thread->call.flags & THREAD_NEWBORN))
        ADD(profile->head.execs, 1);
    join_prologue(profile, checked_set(ONCE(profile->head.status)), &thread->hot.window,
                  thread->call.code);
    return go_to_stage(ctx, STAGE_CONTINUE);
}

/* Resumes the normal handling of the call, as in on_sys_exit(). */
int on_continue(void *ctx)
{
    struct env env;
    u32 tid = current_tid();
    struct thread *thread = find_thread(tid);
    if (!thread || !open_env(&env, ctx))
        return PASS_ON;
    if (thread->call.code && !take_fast_path_uncached(&env, thread, thread->call.code))
        return go_to_stage(ctx, STAGE_JUDGE);
    end_call(&env, thread, tid);
    return PASS_ON;
}

/*
 * The stages before those of rules.c, for a thread that may run a program through its loader:
 *
 *     load -> [arrive -> join] -> take -> [judge]
 */
#include "calls.h"
#include "../detect/prologue.h"
#include "../identity/loaders.h"

/* Follows what a loader does, until a call is its program's. */
int on_load(void *ctx)
{
    struct thread *thread = find_thread(current_tid());
    if (!thread)
        return PASS_ON;
    void *task = bpf_get_current_task_btf();
    bool narrow = is_compat(task);
    if (thread->identity.loading == LOADING_POSSIBLE) {
        examine_executable(thread, narrow);
        return go_to_stage(ctx, thread->identity.loading ? STAGE_LOAD : STAGE_TAKE);
    }
    bool arrived = follow_loader(thread, call_registers(ctx, task), narrow);
    return go_to_stage(ctx, arrived ? STAGE_ARRIVE : STAGE_TAKE);
}

/* Moves the thread from the loader's profile to the program's. */
int on_arrive(void *ctx)
{
    struct env env;
    struct thread *thread = find_thread(current_tid());
    if (!thread || !open_env(&env, ctx))
        return PASS_ON;
    flush(&env, thread, find_profile(thread->hot.ref));
    u64 file = loaded_file(thread);
    leave_to_adoption(thread);
    if (file)
        run_file(&env, thread, file, SCRATCH_CALL);
    return go_to_stage(ctx, STAGE_JOIN);
}

/* Counts a run of the program, and sees to the window that it begins with. */
int on_join(void *ctx)
{
    struct thread *thread = find_thread(current_tid());
    struct block *profile = thread ? find_profile(thread->hot.ref) : NULL;
    if (!profile)
        return go_to_stage(ctx, STAGE_TAKE);
    if (!(thread->call.flags & THREAD_NEWBORN))
        ADD(profile->head.execs, 1);
    join_prologue(profile, checked_set(ONCE(profile->head.status)), &thread->hot.window,
                  thread->call.code);
    return go_to_stage(ctx, STAGE_TAKE);
}

/* Goes on with the call as on_sys_exit() would have. */
int on_take(void *ctx)
{
    struct env env;
    u32 tid = current_tid();
    struct thread *thread = find_thread(tid);
    if (!thread || !open_env(&env, ctx))
        return PASS_ON;
    if (thread->call.code && !take_quietly(&env, thread, thread->call.code))
        return go_to_stage(ctx, STAGE_JUDGE);
    end_call(&env, thread, tid);
    return PASS_ON;
}

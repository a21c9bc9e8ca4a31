/*
 * The last stages, for a thread that may be recorded:
 *
 *     find_places -> record
 */
#include "chain.h"
#include "../record/records.h"

/* Finds where a call's paths start. end_call() sends here all threads that may be recorded. */
int on_find_places(void *ctx)
{
    struct env env;
    struct thread *thread = find_thread(current_tid());
    if (thread && open_env(&env, ctx))
        locate_call(&env, thread);
    return go_to_stage(ctx, STAGE_RECORD);
}

/* Records a call, judged or not. */
int on_record(void *ctx)
{
    struct env env;
    struct thread *thread = find_thread(current_tid());
    if (thread && open_env(&env, ctx))
        record_call(&env, thread);
    return end_stages();
}

/*
 * The last stages of every access of a system call:
 *
 *     check_cache -> [send] -> resume, or the stage that begins the call's next access
 */
#include "calls.h"
#include "sending.h"
#include "../access/logins.h"

/* Ends an access that is in the cache, and passes any other on to be sent. */
int on_check_cache(void *ctx)
{
    struct access_event *event = current_access(SCRATCH_CALL);
    struct origin *origin = event ? origin_at(event->origin) : NULL;
    if (!event || !origin)
        return go_to_stage(ctx, STAGE_RESUME);
    return go_to_stage(ctx, is_first_sighting(event, origin) ? STAGE_SEND : event->next_stage);
}

/* Sends a first sighting and its caller. */
int on_send(void *ctx)
{
    struct seen_call call;
    struct access_event *event = current_access(SCRATCH_CALL);
    if (!open_access_stage(&call, ctx) || !event)
        return PASS_ON;
    struct origin *origin = origin_at(event->origin);
    if (origin && origin->policy.is_login && !may_be_sensitive(event))
        remember_addresses(origin->policy.salt, event->file_key, false);
    else
        send_access(&call.env, call.thread, event, SCRATCH_CALL);
    return go_to_stage(ctx, event->next_stage);
}

/* Resumes the normal handling of the call, as in on_sys_exit(). */
int on_resume(void *ctx)
{
    struct thread *thread = find_thread(current_tid());
    struct env env;
    if (OPTION(OPTION_FEXIT)) {
        if (thread && open_env(&env, ctx) && may_be_recorded(&env, thread))
            stages.call(ctx, STAGE_FIND_PLACES);
        return end_stages();
    }
    return go_to_stage(ctx,
                       thread && follows_loader(thread) ? STAGE_FOLLOW_LOADER : STAGE_CONTINUE);
}

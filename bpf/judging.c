/*
 * A call that needs the full rules passes through these programs, by tail calls from on_sys_exit().
 *
 * The verifier walks a loop once for each state in which it can be reached, so in one program the
 * costs of successive loops multiply, by as much as the compiler's choice of registers decides.
 * Across a tail call they only add. So each long loop has a program of its own, and what one stage
 * tells the next goes through the thread's entry, whose contents the verifier does not follow.
 */
#include "threads.h"

/* What each stage after the first works on. */
struct judged_call {
    struct env env;
    struct thread *thread;
    struct block *profile;
};

/* The profile is the one that on_judge() found, even if it has been deleted since. */
INLINE bool open_stage(struct judged_call *call, void *ctx)
{
    call->thread = find_thread(current_tid());
    if (!call->thread || !open_env(&call->env, ctx))
        return false;
    call->profile = block_at(call->thread->ref);
    return call->profile;
}

/* Goes on to the first stage that the verdict still asks for, and in the end to STAGE_SETTLE. */
INLINE int next_stage(void *ctx, struct verdict *verdict)
{
    u32 due = ONCE(verdict->stages);
    u32 stage = due & 1 << STAGE_REPORT     ? STAGE_REPORT
                : due & 1 << STAGE_TOLERIZE ? STAGE_TOLERIZE
                : due & 1 << STAGE_LEARN    ? STAGE_LEARN
                                            : STAGE_SETTLE;
    verdict->stages = due & ~(1 << stage);
    stages.call(ctx, stage);
    return PASS_ON;
}

int on_judge(void *ctx)
{
    struct env env;
    u32 tid = current_tid();
    struct thread *thread = find_thread(tid);
    if (!thread || !open_env(&env, ctx))
        return PASS_ON;
    struct block *profile = follow_profile(thread);
    flush(&env, thread, profile);
    if (!profile) {
        COUNT(&env, unwatched_calls);
        slide(&thread->window, thread->counted);
        end_call(&env, thread, tid);
        return PASS_ON;
    }
    if (is_due(profile))
        stages.call(ctx, STAGE_RIPEN);
    thread->verdict = judge(&env, thread, profile, thread->counted);
    return next_stage(ctx, &thread->verdict);
}

/* Turns a frozen profile normal, and has the call judged by it. */
int on_ripen(void *ctx)
{
    struct judged_call call;
    if (!open_stage(&call, ctx))
        return PASS_ON;
    copy_set(call.profile, SET_TEST);
    start_normal(&call.env, call.profile, STATUS_FROZEN, STATUS_NORMAL, call.profile->head.due);
    stages.call(ctx, STAGE_JUDGE);
    return PASS_ON;
}

int on_report(void *ctx)
{
    struct judged_call call;
    if (!open_stage(&call, ctx))
        return PASS_ON;
    struct thread *thread = call.thread;
    report_finding(&call.env, thread, call.profile, thread->counted, thread->verdict.missing);
    return next_stage(ctx, &thread->verdict);
}

int on_tolerize(void *ctx)
{
    struct judged_call call;
    if (!open_stage(&call, ctx))
        return PASS_ON;
    pass_tolerize_limit(&call.env, call.thread, call.profile);
    return next_stage(ctx, &call.thread->verdict);
}

int on_learn(void *ctx)
{
    struct judged_call call;
    if (!open_stage(&call, ctx))
        return PASS_ON;
    struct thread *thread = call.thread;
    learn_pairs(&call.env, call.profile, &thread->window, thread->counted, &thread->verdict.learnt);
    if (thread->verdict.learnt && call.env.control->log_sequences)
        report_sequence(&call.env, thread, thread->counted, thread->verdict.learnt);
    return next_stage(ctx, &thread->verdict);
}

int on_settle(void *ctx)
{
    struct judged_call call;
    if (!open_stage(&call, ctx))
        return PASS_ON;
    struct thread *thread = call.thread;
    settle(&call.env, thread, call.profile, thread->counted);
    if (thread->lfc)
        delay_call(&call.env, thread, call.profile);
    slide(&thread->window, thread->counted);
    end_call(&call.env, thread, current_tid());
    return PASS_ON;
}

/*
 * The stages that apply the full rules to a call. detect/ gives the verdict, and these act on it:
 *
 *     judge -> [turn_normal -> judge] -> [classify] -> [report]
 *           -> [tolerize, or learn -> [absorb]] -> advance
 */
#include "calls.h"
#include "../access/origins.h"
#include "../detect/judge.h"
#include "../identity/assign.h"
#include "../report/findings.h"
#include "../respond/holds.h"

/* What a stage that follows on_judge() works on. */
struct judged_call {
    struct env env;
    struct thread *thread;
    struct block *profile;
};

/* Fills in `call`, with the profile that on_judge() found, even if that has been deleted since. */
INLINE bool open_stage(struct judged_call *call, void *ctx)
{
    call->thread = find_thread(current_tid());
    if (!call->thread || !open_env(&call->env, ctx))
        return false;
    call->profile = block_at(call->thread->hot.ref);
    return call->profile;
}

/* The stage that follows the report, or follows the verdict if no report is needed. */
INLINE enum stage stage_after_report(struct verdict *verdict)
{
    if (verdict->tolerizes)
        return STAGE_TOLERIZE;
    return verdict->trains && verdict->missing ? STAGE_LEARN : STAGE_ADVANCE;
}

/* Flushes the thread's pending calls, and gets the verdict on this one from detect/. */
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
        slide_window(&thread->hot.window, thread->call.code);
        end_call(&env, thread, tid);
        return PASS_ON;
    }
    if (!thread->call.tried_turning_normal && is_due(profile))
        stages.call(ctx, STAGE_TURN_NORMAL);
    clear_lfc_if_asked(thread);
    struct verdict *verdict = &thread->call.verdict;
    *verdict = judge(&env, thread, profile, thread->call.code);
    thread->call.tried_turning_normal = false;
    if (verdict->missing)
        return go_to_stage(ctx, STAGE_CLASSIFY);
    skip_learning_if_sensitive(thread, profile);
    return go_to_stage(ctx, verdict->rare ? STAGE_REPORT : STAGE_ADVANCE);
}

/* Finds out whether a call with missing pairs is one that its profile has never made. */
int on_classify(void *ctx)
{
    struct judged_call call;
    if (!open_stage(&call, ctx))
        return PASS_ON;
    struct verdict *verdict = &call.thread->call.verdict;
    bool is_sensitive = sign_if_new(call.thread->call.code) >= SIGN_SENSITIVE_CALL;
    check_if_new_call(call.thread, call.profile, is_sensitive);
    skip_learning_if_sensitive(call.thread, call.profile);
    bool is_judged = is_judged_as_access(call.thread->hot.origin, call.thread->call.code);
    if (verdict->anomaly && verdict->new_call &&
        is_severe_if_new(call.profile, is_sensitive && !is_judged))
        call.thread->respond.is_severe = true;
    return go_to_stage(ctx, verdict->anomaly || verdict->rare ? STAGE_REPORT
                                                              : stage_after_report(verdict));
}

/* Turns a frozen profile normal, and then checks the call against it. */
int on_turn_normal(void *ctx)
{
    struct judged_call call;
    if (!open_stage(&call, ctx))
        return PASS_ON;
    call.thread->call.tried_turning_normal = true;
    if (turn_normal_if_due(&call.env, call.profile))
        report_notice(&call.env, EVENT_START_NORMAL, call.profile, 0);
    return go_to_stage(ctx, STAGE_JUDGE);
}

/* Reports an anomaly or a rare call, and starts the recording of its evidence. */
int on_report(void *ctx)
{
    struct judged_call call;
    if (!open_stage(&call, ctx))
        return PASS_ON;
    struct thread *thread = call.thread;
    struct verdict *verdict = &thread->call.verdict;
    struct anomaly_event *event =
        begin_finding(&call.env, thread, call.profile, thread->call.code, verdict->missing);
    if (event) {
        begin_evidence(&call.env, thread, call.profile, &event->head);
        send_finding(&call.env, thread, event);
    }
    return go_to_stage(ctx, stage_after_report(verdict));
}

/* Keeps a burst of anomalies that passed `tolerize_limit` from being learnt. */
int on_tolerize(void *ctx)
{
    struct judged_call call;
    if (!open_stage(&call, ctx))
        return PASS_ON;
    if (copy_set_if_normal(call.profile, SET_TRAIN))
        report_tolerize_limit(&call.env, call.profile, call.thread->detect.lfc);
    return go_to_stage(ctx, STAGE_ADVANCE);
}

/* Adds the call's pairs to the training set. */
int on_learn(void *ctx)
{
    struct judged_call call;
    if (!open_stage(&call, ctx))
        return PASS_ON;
    struct thread *thread = call.thread;
    learn_pairs(&call.env, call.profile, &thread->hot.window, thread->call.code,
                &thread->call.verdict.learnt);
    if (thread->call.verdict.learnt && call.env.control->report.log_sequences)
        report_sequence(&call.env, thread, thread->call.code, thread->call.verdict.learnt);
    bool counts = thread->call.verdict.anomaly && thread->call.verdict.busy;
    return go_to_stage(ctx, counts ? STAGE_ABSORB : STAGE_ADVANCE);
}

/* Counts a busy profile's anomaly. Past `anomaly_limit`, all that it has learnt becomes normal. */
int on_absorb(void *ctx)
{
    struct judged_call call;
    if (!open_stage(&call, ctx))
        return PASS_ON;
    if (passes_limit(&call.env, call.profile) && copy_set_if_normal(call.profile, SET_TEST))
        report_absorption(&call.env, call.profile);
    return go_to_stage(ctx, STAGE_ADVANCE);
}

/* Advances the profile's life cycle, and responds to a thread whose LFC is above 0. */
int on_advance(void *ctx)
{
    struct judged_call call;
    if (!open_stage(&call, ctx))
        return PASS_ON;
    struct thread *thread = call.thread;
    if (advance_life_cycle(&call.env, thread, call.profile, thread->call.code))
        report_notice(&call.env, EVENT_ANOMALY_LIMIT, call.profile, thread->detect.lfc);
    if (thread->detect.lfc)
        delay_call(&call.env, thread, call.profile);
    slide_window(&thread->hot.window, thread->call.code);
    end_call(&call.env, thread, current_tid());
    return PASS_ON;
}

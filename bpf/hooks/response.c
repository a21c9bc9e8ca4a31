/* The hooks that are attached only while a response can be enforced. */
#include "../core/scope.h"
#include "../identity/assign.h"
#include "../respond/execs.h"
#include "../respond/holds.h"

/* Whether a signal is one that stops, and the task neither handles nor ignores it. */
INLINE bool would_stop(u64 task, u64 signal)
{
    u64 action =
        read64(task + AT_TASK_SIGHAND) + AT_SIGHAND_ACTIONS + (signal - 1) * SIZE_SIGACTION;
    return signal >= SIGSTOP && signal <= SIGTTOU && !read64(action + AT_SIGACTION_HANDLER);
}

/*
 * Follows the stops and continues of held processes. It runs under the target's signal lock, so it
 * sees them in the order in which they take effect, and a hold is gone before its process can make
 * another call.
 */
/* signal_generate(int sig, struct kernel_siginfo *info, struct task_struct *task, int, int) */
int on_signal_generate(struct bpf_raw_tracepoint_args *ctx)
{
    struct env env;
    u64 signal = (u32)ctx->args[0], task = ctx->args[2];
    u32 pid = read32(task + AT_TASK_TGID);
    struct hold *hold = holds.lookup(&pid);
    if (!hold || !open_env(&env, ctx))
        return 0;
    if (signal == SIGCONT) {
        hold->foreign = false;
        if (hold->stopped)
            holds.delete(&pid);
    } else if (signal == SIGSTOP && ctx->args[1] == SEND_SIG_PRIV) {
        hold->stopped = true;
    } else if (would_stop(task, signal) && !hold->foreign) {
        struct event_head event = {.kind = EVENT_FOREIGN_STOP, .pid = pid};
        hold->foreign = true;
        response_buffer.perf_submit(ctx, &event, sizeof(event)); /* if lost, a tick finds it */
    }
    return 0;
}

/* Refuses an exec, where there is BPF LSM. Auditing one is left to on_exec(). */
/* bprm_check_security(struct linux_binprm *bprm), followed by the other modules' answer so far */
int on_bprm_check(struct bpf_raw_tracepoint_args *ctx)
{
    struct env env;
    struct thread *thread = find_thread(current_tid());
    if (ctx->args[1])
        return -EPERM;
    if (!thread || !thread->detect.lfc || !in_cgroup() || !open_env(&env, ctx))
        return 0;
    struct block *profile = follow_profile(thread);
    if (!profile || response_to_exec(&env, thread, profile) != RESPONSE_ENFORCE)
        return 0;
    u64 bprm = ctx->args[0];
    struct program_event *event = open_program_event(&env, bprm);
    if (event)
        find_place(&event->place, read64(bprm + AT_BPRM_FILE) + AT_FILE_PATH, PLACE_KIND_FILE);
    report_refusal(&env, thread, profile, event, true);
    close_program_event();
    return -EPERM;
}

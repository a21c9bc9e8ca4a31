/* The hooks that are attached only while a response can be enforced. */
#include "../core/scope.h"
#include "../identity/assign.h"
#include "../respond/execs.h"
#include "../respond/stops.h"

/*
 * Follows the stops and continues of held processes. It runs under the target's signal lock, so it
 * sees them in the order in which they take effect, and a hold is gone before its process can make
 * another call.
 */
/* signal_generate(int sig, struct kernel_siginfo *, struct task_struct *, int group, int result) */
int on_signal_generate(struct bpf_raw_tracepoint_args *ctx)
{
    struct env env;
    u64 signal = (u32)ctx->args[0], task = ctx->args[2];
    bool from_kernel = ctx->args[1] == SEND_SIG_PRIV, to_process = (u32)ctx->args[3];
    if (signal == SIGCONT) {
        follow_continue(task);
        return 0;
    }
    if (!is_stop_signal(signal) || (u32)ctx->args[4] == TRACE_SIGNAL_IGNORED ||
        !open_env(&env, ctx))
        return 0;
    u32 pid = pid_of(task);
    if (signal != SIGSTOP || !from_kernel) {
        follow_stop(&env, task, signal, to_process, !from_kernel && pid == current_pid());
        return 0;
    }
    struct hold *hold = holds.lookup(&pid);
    if (hold && to_process) /* the one that PTRACE_ATTACH sends is to a thread */
        hold->stopped = true;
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

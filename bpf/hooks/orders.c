/*
 * The signals by which root, or a user's service manager, reloads or stops a service. This hook
 * runs in the sender, so the sender's credentials are the kernel's own, and it sees signals that
 * the target takes by signalfd.
 */
#include "../origins/lives.h"
#include "../access/objects.h"

/* SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2 and SIGTERM */
#define ORDERS (1 << 1 | 1 << 2 | 1 << 3 | 1 << 10 | 1 << 12 | 1 << 15)
/* The codes of the signals that kill(2), sigqueue(3) and tgkill(2) send. */
#define SI_USER 0
#define SI_QUEUE (-1)
#define SI_TKILL (-6)

/* signal_generate(int sig, struct kernel_siginfo *, struct task_struct *, int group, int result) */
int on_order(struct bpf_raw_tracepoint_args *ctx)
{
    struct env env;
    u32 signal = ctx->args[0];
    if (signal >= 32 || !(ORDERS >> signal & 1) || ctx->args[1] == SEND_SIG_PRIV)
        return 0;
    /* With no siginfo, the current task is the sender. Some kernels pass none for kill(2). */
    s32 code = ctx->args[1] ? read32(ctx->args[1] + AT_SIGINFO_CODE) : SI_USER;
    if (code != SI_USER && code != SI_QUEUE && code != SI_TKILL)
        return 0;
    struct thread *target = find_thread(read32(ctx->args[2] + AT_TASK_PID));
    struct thread *sender = find_thread(current_tid());
    if (credential(AT_CRED_EUID) && !(sender && sender->access.manager == MANAGER_SUPERVISOR))
        return 0;
    if (!target || !open_env(&env, ctx) || !env.control->scope.monitoring)
        return 0;
    u32 index = target->hot.origin, own = sender ? sender->hot.origin : ORIGIN_UNKNOWN;
    struct origin *origin = origin_at(index);
    if (origin && index != own && index != ORIGIN_UNKNOWN && !is_unchecked(origin, KIND_WRITE) &&
        !origin->policy.is_login)
        report_life(&env, EVENT_SIGNAL, index, own, signal);
    return 0;
}

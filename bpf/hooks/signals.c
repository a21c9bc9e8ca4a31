/*
 * The start of a signal handler. get_signal() returns true just when one is about to run. But a
 * stopped task sleeps inside it and holds one of the kretprobe's few instances, so the kretprobe
 * can miss. The tracepoint is therefore always attached too. A handler that only the tracepoint saw
 * takes effect at the thread's next event.
 */
#include "../core/thread_cache.h"
#include "../detect/handlers.h"
#include "../respond/stops.h"

/* signal_deliver(int sig, struct kernel_siginfo *info, struct k_sigaction *ka) */
int on_signal_deliver(struct bpf_raw_tracepoint_args *ctx)
{
    struct env env;
    u32 signal = ctx->args[0];
    if (signal == SIGSTOP && open_env(&env, ctx))
        follow_delivered_stop(&env);
    struct thread *thread = own_thread(current_tid());
    if (!thread || read64(ctx->args[2] + AT_SIGACTION_HANDLER) <= SIG_IGN || !open_env(&env, ctx))
        return 0;
    enter_due_handler(&env, thread);
    note_signal(thread);
    if (signal == SIGCONT ||
        (signal == SIGCHLD && read32(ctx->args[1] + AT_SIGINFO_CODE) >= CLD_STOPPED))
        grant_grace(thread);
    return 0;
}

/* bool get_signal(struct ksignal *ksig) */
int on_get_signal_return(void *ctx)
{
    struct env env;
    struct thread *thread = own_thread(current_tid());
    if (!thread || !(u8)return_value(ctx) || !open_env(&env, ctx))
        return 0;
    COUNT(&env, handlers_by_kretprobe);
    note_signal(thread);
    enter_handler(&env, thread);
    return 0;
}

/*
 * Every system call on the host comes through here. A call is counted at its return, where one that
 * seccomp refused shows too, and where a restart can be told from a result.
 */
#include "common.h"
#include "../access/entered_names.h"
#include "../access/routine.h"
#include "../detect/handlers.h"
#include "../identity/assign.h"
#include "../respond/holds.h"
#include "../stages/calls.h"

/*
 * Notes a sigreturn, so that on_sys_exit() need not infer the end of a handler. Also copies the
 * file names of a call such as rename: see access/entered_names.h.
 */
/* sys_enter(struct pt_regs *regs, long id); a perf event's record has `id` in the same place. */
int on_sys_enter(struct bpf_raw_tracepoint_args *ctx)
{
    if (unlikely(begins_named_call(ctx->args[1])))
        keep_entered_names(ctx);
    if (likely(!may_be_sigreturn(ctx->args[1])))
        return PASS_ON;
    struct thread *thread = own_thread(current_tid());
    if (thread)
        thread->flags |= THREAD_SIGRETURN;
    return PASS_ON;
}

/* The code of a call that is unusual in some way, or 0 if it does not count. */
INLINE u64 unusual_call(struct env *env, struct thread *thread, void *regs, s64 result, bool compat)
{
    s64 number = call_number(regs);
    u64 sp = stack_pointer(regs);
    enter_due_handler(env, thread);
    u32 flags = thread->flags;
    thread->flags &= THREAD_IN_HANDLER;

    if (flags & THREAD_EXECED) /* the number may belong to the old program's mode */
        return CODE_EXECVE;
    if (number == -1 && take_unnumbered(thread, flags, regs, result))
        return 0;
    /*
     * After a jump out of a handler, no saved window is valid. A new thread only changed stacks, so
     * it keeps its window.
     */
    if (drop_left_handlers(thread, sp) && !(flags & THREAD_NEWBORN))
        empty_window(&thread->hot.window);

    if (result == -EINTR && grant_grace(thread))
        return 0;

    u64 call = code_of(number, compat);
    if (call == CODE_RESTART_SYSCALL && (thread->signals.restart || thread->signals.joined_late)) {
        call = thread->signals.restart;
        thread->signals.restart = 0;
    }
    if (result == -ERESTART_RESTARTBLOCK)
        thread->signals.restart = call;
    return will_restart(result) || call == CODE_RT_SIGRETURN ? 0 : call;
}

/*
 * Whether a native call can skip unusual_call(). An execve never can, so that notice_gap() detects
 * an exec that every copy of on_exec() missed.
 */
INLINE bool is_plain(u64 number, u64 call, s64 result)
{
    return number < NATIVE_CALLS && call != CODE_RESTART_SYSCALL && call != CODE_RT_SIGRETURN &&
           call != CODE_EXECVE && result != -EINTR &&
           (u64)(result + ERESTART_RESTARTBLOCK) > ERESTART_RESTARTBLOCK - ERESTARTSYS;
}

/*
 * sys_exit(struct pt_regs *regs, long ret)
 *
 * On arm64 a new thread does not pass that tracepoint as it returns from clone. There this is also
 * a kprobe on calculate_sigpending(), the last step of starting a thread, where the registers are
 * the same, and a kretprobe on kernel_execve(), for a program that the kernel starts.
 */
int on_sys_exit(void *ctx)
{
    void *task = bpf_get_current_task_btf();
    void *regs = call_registers(ctx, task);
    u64 number = call_number(regs), call = native_code(number);
    u32 tid = DIRECT(u32, task, AT_TASK_PID), compat = is_compat(task);
    s64 result = return_value(regs);
    bool plain = !compat && is_plain(number, call, result);
    struct cached_thread *slot = thread_slot(tid);
    if (likely(slot && slot->tid == tid && plain && in_cgroup())) {
        u64 entry = access_call(call);
        if ((likely(!entry) || is_routine(entry, slot->hot.origin, task, regs, result)) &&
            likely(take_fast_path(&slot->hot, call)))
            return PASS_ON;
    }

    if (is_kernel_thread_start(regs))
        return PASS_ON;
    struct env env;
    struct thread *thread = watched_thread(&env, ctx, task);
    if (!thread)
        return PASS_ON;
    thread->call.flags = thread->flags;
    thread->call.code = 0;
    if (thread->flags || !plain)
        call = unusual_call(&env, thread, regs, result, compat);
    thread->call.code = call;
    if (unlikely(thread->report.context_pending))
        stages.call(ctx, STAGE_DESCRIBE);
    if (thread->access.due || access_call(code_of(number, compat)))
        stages.call(ctx, STAGE_ACCESS);
    if (unlikely(follows_loader(thread)))
        stages.call(ctx, STAGE_FOLLOW_LOADER);
    if (!call || take_fast_path_uncached(&env, thread, call))
        end_call(&env, thread, tid);
    else
        stages.call(ctx, STAGE_JUDGE);
    return PASS_ON;
}

/*
 * Every system call on the host comes through here. A call is counted at its return, where one that
 * seccomp refused shows too, and where a restart can be told from a result.
 */
#include "calls.h"
#include "handlers.h"

/* Where seen before its return, the end of a handler needs no inference. */
/* sys_enter(struct pt_regs *regs, long id); a perf event's record has `id` in the same place. */
int on_sys_enter(struct bpf_raw_tracepoint_args *ctx)
{
    u32 number = ctx->args[1];
    if (likely(number != NR_RT_SIGRETURN && number != NR_I386_RT_SIGRETURN &&
               number != NR_I386_SIGRETURN))
        return PASS_ON;
    struct thread *thread = own_thread(current_tid());
    if (thread)
        thread->flags |= THREAD_SIGRETURN;
    return PASS_ON;
}

/*
 * Tells whether a return with the number -1 is no call of the program's. It is the end of a
 * handler, or the call of a uprobe's trampoline, or else syscall(-1), which fails with ENOSYS.
 */
INLINE bool take_unnumbered(struct thread *thread, u32 flags, void *regs, s64 result)
{
    s64 known_depth = depth_interrupted_at(thread, DIRECT(u64, regs, AT_REGS_SP));
    /* This comes first, since a handler may have interrupted a trampoline. */
    bool ends_handler = flags & THREAD_SIGRETURN || known_depth >= 0;
    if (!ends_handler && returns_to_trampoline(regs))
        return true;
    if (ends_handler || (result != -ENOSYS && (thread->depth || thread->joined_late))) {
        leave_handler(thread, known_depth);
        return true;
    }
    /* With a shadow stack, a uretprobe's call returns straight into the program. */
    return result != -ENOSYS && read64(bpf_get_current_task() + AT_TASK_UPROBES);
}

/* The code of a call that is unusual in some way, or 0 if it does not count. */
INLINE u64 unusual_call(struct env *env, struct thread *thread, void *regs, s64 result, bool i386)
{
    s64 number = DIRECT(s64, regs, AT_REGS_ORIG_AX);
    u64 sp = DIRECT(u64, regs, AT_REGS_SP);
    enter_due_handler(env, thread);
    u32 flags = thread->flags;
    thread->flags &= THREAD_IN_HANDLER;

    if (flags & THREAD_EXECED) /* the number may belong to the old program's mode */
        return CODE_EXECVE;
    if (number == -1 && take_unnumbered(thread, flags, regs, result))
        return 0;
    /* After a jump out of a handler no window is the right one; a new thread only changed stacks.
     */
    if (drop_left_handlers(thread, sp) && !(flags & THREAD_NEWBORN))
        empty(&thread->window);

    if (result == -EINTR && grant_grace(thread))
        return 0;

    u64 call = code_of(number, i386);
    if (call == CODE_RESTART_SYSCALL && (thread->restart || thread->joined_late)) {
        call = thread->restart;
        thread->restart = 0;
    }
    if (result == -ERESTART_RESTARTBLOCK)
        thread->restart = call;
    return will_restart(result) || call == CODE_RT_SIGRETURN ? 0 : call;
}

/* An execve is never plain, so that notice_gap() sees one that no copy of on_exec() did. */
INLINE bool is_plain(u64 number, s64 result)
{
    return number < NATIVE_CALLS && number + 1 != CODE_RESTART_SYSCALL &&
           number + 1 != CODE_RT_SIGRETURN && number + 1 != CODE_EXECVE && result != -EINTR &&
           (u64)(result + ERESTART_RESTARTBLOCK) > ERESTART_RESTARTBLOCK - ERESTARTSYS;
}

/* The straight path: it reads the profile, and writes only to the thread. */
INLINE bool pass_quietly(struct thread *thread, u64 call)
{
    struct block *profile = block_at(thread->ref);
    if (unlikely(!profile || thread->pending >= thread->budget ||
                 profile->head.stamp != thread->stamp))
        return false;
    if (unlikely(!in_first_tile(profile, thread->set, &thread->window, call)) &&
        missing_pairs(profile, thread->set, &thread->window, call))
        return false;
    if (thread->rarity && unlikely(is_rare(profile, trigram_slot(&thread->window, call))))
        return false;
    thread->pending++;
    slide(&thread->window, call);
    return true;
}

/* In a thread's grace a new pair is neither an anomaly nor learnt, and none reaches beyond it. */
INLINE bool is_excused(struct env *env, struct thread *thread, u64 call)
{
    struct block *profile = find_profile(thread->ref);
    if (!--thread->grace)
        empty(&thread->window);
    if (!profile || !missing_pairs(profile, profile->head.status >> 1, &thread->window, call))
        return false;
    COUNT(env, calls_excused);
    empty(&thread->window);
    return true;
}

/* A call whose thread has no lease. Tells whether that is all, or the full rules must be applied.
 */
INLINE bool take_quietly(struct env *env, struct thread *thread, u64 call)
{
    OPAQUE(call);
    if (unlikely(thread->grace) && is_excused(env, thread, call))
        return true;
    thread->counted = call;
    copy_window(&thread->window_before, &thread->window);
    if (!thread->excluded)
        return pass_quietly(thread, call);
    slide(&thread->window, call);
    return true;
}

/* Makes sure that nothing which the kernel skipped (see preemption.c) leads to a false pair. */
INLINE void notice_gap(struct env *env, struct thread *thread, void *task)
{
    u64 exec_id = DIRECT(u64, task, AT_TASK_EXEC_ID);
    bool missed_exec = thread->exec_id && thread->exec_id != exec_id;
    thread->exec_id = exec_id;
    thread->at_risk = false;
    if (likely(!thread->gap && !missed_exec))
        return;
    if (missed_exec) { /* until the daemon adopts it, its calls count as unwatched */
        flush(env, thread, find_profile(thread->ref));
        assign_profile(thread, 0);
    }
    u8 grace = thread->grace;
    start_over(thread);
    thread->grace = grace;
    thread->joined_late = true;
    COUNT(env, windows_cut);
}

/* sys_exit(struct pt_regs *regs, long ret) */
int on_sys_exit(void *ctx)
{
    void *task = bpf_get_current_task_btf();
    void *regs = call_registers(ctx, task);
    u64 number = DIRECT(u64, regs, AT_REGS_ORIG_AX), call = number + 1;
    u32 tid = DIRECT(u32, task, AT_TASK_PID), i386 = DIRECT(u32, task, AT_TASK_STATUS) & TS_COMPAT;
    s64 result = DIRECT(s64, regs, AT_REGS_AX);
    bool plain = !i386 && is_plain(number, result);
    struct lease *lease = lease_for(tid);
    if (likely(lease && lease->tid == tid && plain && in_cgroup() &&
               pass_quietly((struct thread *)lease->fields, call)))
        return PASS_ON;

    struct env env;
    struct thread *thread = own_thread(tid);
    if ((!thread && OPTION(OPTION_UNDER)) || !open_env(&env, ctx))
        return PASS_ON;
    if (!thread) {
        if (belongs_in_scope(&env))
            COUNT(&env, unwatched_calls); /* which also asks the daemon to adopt it */
        return PASS_ON;
    }
    if (!in_cgroup()) {
        if (!OPTION(OPTION_UNDER) || thread->ref)
            leave_cgroup(&env, thread);
        return PASS_ON;
    }
    notice_gap(&env, thread, task);
    thread->last_flags = thread->flags;
    thread->counted = 0;
    if (thread->flags || !plain)
        call = unusual_call(&env, thread, regs, result, i386);
    if (!call || take_quietly(&env, thread, call))
        end_call(&env, thread, tid);
    else
        stages.call(ctx, STAGE_JUDGE);
    return PASS_ON;
}

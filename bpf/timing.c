/* Counts and times the calls of one command, for ebph-bench. The daemon does not use it. */
#include "kernel/calls.h"

struct timed {
    u64 entered;
    u32 call;
    u32 counts; /* set once the command has made its exec */
};

struct total {
    u64 calls;
    u64 nanoseconds;
};

BPF_F_TABLE("hash", u32, struct timed, timed_threads, 1 << 17, BPF_F_NO_PREALLOC);
/* By code. Code 0, which is no call, counts the threads that found no room. */
BPF_PERCPU_ARRAY(totals, struct total, CALL_CODES);

INLINE struct timed *timed_thread(u32 tid)
{
    return timed_threads.lookup(&tid);
}

INLINE void add_total(u32 call, u64 nanoseconds)
{
    struct total *total = totals.lookup(&call);
    if (total) {
        ADD(total->calls, 1);
        ADD(total->nanoseconds, nanoseconds);
    }
}

INLINE void time_thread(u32 tid, struct timed initial)
{
    if (timed_threads.update(&tid, &initial))
        add_total(0, 0);
}

/* sys_enter(struct pt_regs *regs, long id) */
int on_sys_enter(struct bpf_raw_tracepoint_args *ctx)
{
    struct timed *thread = timed_thread(current_tid());
    if (!thread)
        return 0;
    void *task = bpf_get_current_task_btf();
    thread->call = code_of(ctx->args[1], is_compat(task));
    thread->entered = bpf_ktime_get_ns();
    return 0;
}

/* sys_exit(struct pt_regs *regs, long ret) */
int on_sys_exit(UNUSED void *ctx)
{
    struct timed *thread = timed_thread(current_tid());
    if (!thread)
        return 0;
    if (thread->counts && thread->entered && !is_trampoline_code(thread->call))
        add_total(thread->call, bpf_ktime_get_ns() - thread->entered);
    thread->entered = 0;
    return 0;
}

/* sched_process_fork(struct task_struct *parent, struct task_struct *child) */
int on_fork(struct bpf_raw_tracepoint_args *ctx)
{
    struct timed *parent = timed_thread(current_tid());
    if (parent)
        time_thread(read32(ctx->args[1] + AT_TASK_PID), (struct timed){.counts = parent->counts});
    return 0;
}

/* sched_process_exec(struct task_struct *task, pid_t old_pid, struct linux_binprm *bprm) */
int on_exec(struct bpf_raw_tracepoint_args *ctx)
{
    u32 old_tid = ctx->args[1];
    struct timed *thread = timed_thread(old_tid);
    if (!thread)
        return 0;
    thread->counts = true;
    if (old_tid != current_tid()) {
        time_thread(current_tid(), *thread);
        timed_threads.delete(&old_tid);
    }
    return 0;
}

/* sched_process_exit(struct task_struct *task) */
int on_exit(UNUSED void *ctx)
{
    u32 tid = current_tid();
    timed_threads.delete(&tid);
    return 0;
}

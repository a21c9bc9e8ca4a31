/*
 * Birth, exec and death. The scheduler's tracepoints fire once whichever call led there, and only
 * when it can no longer fail.
 *
 * Where the kernel may skip a program (see preemption.c), each of these is attached HOOK_COPIES
 * times. The first copy that runs does the work, and the others find it done.
 */
#include "enrol.h"
#include "handlers.h"
#include "recorder.h"

/* Gives a thread the profile of an open file. */
INLINE void run_file(struct env *env, struct thread *thread, u64 file, bool at_exec)
{
    struct file_id id;
    struct file_event *event =
        scratch_event((at_exec ? SCRATCH_EXEC : SCRATCH_FORK) + OPTION(OPTION_COPY));
    if (!event)
        return;
    u64 dentry = backing_dentry(read64(file + AT_FILE_DENTRY));
    identify(&id, event, dentry);
    assign_profile(thread, enrol(env, event, &id, file, dentry, at_exec));
}

INLINE void pass_on_demand(struct env *env, struct thread *child)
{
    if (env->control->demand && current_pid() == env->control->demand_pid)
        child->demanded = env->control->demand;
}

/* A child of the --under process, which is itself out of scope and so has nothing to pass on. */
INLINE void add_first_generation(struct env *env, u64 task, u32 pid)
{
    struct thread *child = ensure_thread(env, pid, pid);
    if (!child)
        return;
    child->flags = THREAD_NEWBORN;
    pass_on_demand(env, child);
    if (env->control->monitoring && in_cgroup())
        run_file(env, child, read64(read64(task + AT_TASK_MM) + AT_MM_EXE_FILE), false);
}

/* sched_process_fork(struct task_struct *parent, struct task_struct *child) */
int on_fork(struct bpf_raw_tracepoint_args *ctx)
{
    struct env env;
    u64 task = ctx->args[1];
    u32 tid = read32(task + AT_TASK_PID), pid = read32(task + AT_TASK_TGID);
    if (!open_env(&env, ctx) || read32(task + AT_TASK_FLAGS) & (PF_KTHREAD | PF_IO_WORKER))
        return 0;
    if (OPTION(OPTION_COPY) && find_thread(tid))
        return 0;

    struct thread *parent = own_thread(current_tid());
    if (!parent) {
        if (OPTION(OPTION_UNDER) && current_pid() == env.control->under && pid == tid)
            add_first_generation(&env, task, pid);
        return 0;
    }
    struct thread *child = add_thread(&env, tid, parent);
    if (!child)
        return 0;
    child->pid = pid;
    descend_from(child, current_tid());
    pass_on_demand(&env, child);
    slide_rare_frame(child, child->pending);
    child->pending = child->budget = child->described_at = child->grace = 0;
    child->flags |= THREAD_NEWBORN;
    child->gap |= child->at_risk || child->resumed;
    child->at_risk = child->resumed = false;
    if (!env.control->monitoring)
        start_over(child);
    return 0;
}

/* `#!/usr/bin/env python3` takes two execs to reach the interpreter. */
INLINE bool is_env(u64 name)
{
    union {
        char text[16];
        u64 words[2];
    } path = {};
    bpf_probe_read_kernel_str(path.text, sizeof(path.text), (void *)name);
    return (path.words[0] == 0x6e69622f7273752f &&
            path.words[1] == 0x766e652f) ||                         /* /usr/bin/env */
           (path.words[0] == 0x766e652f6e69622f && !path.words[1]); /* /bin/env */
}

/* The file whose profile the new program gets; 0 if it keeps the one it has. */
INLINE u64 executed_file(struct env *env, struct thread *thread, u64 task, u64 bprm)
{
    u64 interpreter = read64(bprm + AT_BPRM_INTERP);
    bool script = interpreter != read64(bprm + AT_BPRM_FILENAME);
    thread->flags |= script ? THREAD_SCRIPT : 0;
    script &= env->control->scripts;
    bool after_env = thread->via_env;
    thread->via_env = script && is_env(interpreter);
    if (after_env)
        return 0;
    if (script) {
        u64 file = dropped_script(task);
        if (file)
            return file;
        COUNT(env, scripts_missed);
        thread->via_env = false;
    }
    return read64(bprm + AT_BPRM_FILE);
}

/* A thread that is not the leader takes the leader's ID, after the leader has passed on_exit(). */
INLINE struct thread *thread_after_exec(struct env *env, u32 old_tid)
{
    u32 tid = current_tid();
    struct thread *thread = own_thread(old_tid);
    if (!thread)
        return belongs_in_scope(env) ? ensure_thread(env, tid, tid) : NULL;
    if (old_tid != tid) {
        descend_from(thread, old_tid);
        thread = add_thread(env, tid, thread);
        threads.delete(&old_tid);
    }
    return thread;
}

/* With BPF LSM a refused exec does not get this far. SIGKILL comes before its first instruction. */
INLINE void anomalous_exec(struct env *env, struct thread *thread, struct block *profile, u64 bprm)
{
    enum response mode = response_to_exec(env, thread, profile);
    bool killed = mode == RESPONSE_ENFORCE && !bpf_send_signal(SIGKILL);
    if (mode != RESPONSE_OFF)
        report_refusal(env, thread, profile, bprm, killed);
    if (!killed && profile->head.status >= STATUS_NORMAL)
        report_exec(env, thread, profile, read64(bprm + AT_BPRM_FILENAME));
}

/* sched_process_exec(struct task_struct *task, pid_t old_pid, struct linux_binprm *bprm) */
int on_exec(struct bpf_raw_tracepoint_args *ctx)
{
    struct env env;
    if (!open_env(&env, ctx))
        return 0;
    struct thread *thread = thread_after_exec(&env, ctx->args[1]);
    u64 exec_id = read64(ctx->args[0] + AT_TASK_EXEC_ID);
    if (!thread || thread->exec_id == exec_id)
        return 0;
    thread->exec_id = exec_id;
    struct block *old = find_profile(thread->ref);
    flush(&env, thread, old);
    if (thread->lfc && old && env.control->monitoring && in_cgroup())
        anomalous_exec(&env, thread, old, ctx->args[2]);
    start_over(thread);
    thread->altstack_size = thread->described_at = 0;
    thread->joined_late = !env.control->monitoring;
    if (!env.control->monitoring || !in_cgroup()) {
        thread->via_env = false;
        assign_profile(thread, 0);
        return 0;
    }
    thread->flags = THREAD_EXECED;

    u64 file = executed_file(&env, thread, ctx->args[0], ctx->args[2]);
    if (!file)
        return 0;
    run_file(&env, thread, file, true);
    struct block *profile = find_profile(thread->ref);
    if (profile)
        ADD(profile->head.execs, 1);
    return 0;
}

/* sched_process_exit(struct task_struct *task) */
int on_exit(struct bpf_raw_tracepoint_args *ctx)
{
    struct env env;
    if (!open_env(&env, ctx))
        return 0;
    struct thread *thread = find_thread(current_tid());
    if (thread && env.control->monitoring && may_be_recorded(&env, thread) && in_cgroup())
        record_end(&env, thread, bpf_get_current_task_btf());
    remove_thread(&env, current_tid());
    if (read32(read64(ctx->args[0] + AT_TASK_SIGNAL) + AT_SIGNAL_LIVE))
        return 0;
    /* The process is over, and whoever gets its PID next is a stranger. */
    u32 pid = current_pid();
    if (pid == env.control->under)
        env.control->under = 0;
    if (pid == env.control->demand_pid)
        env.control->demand_pid = 0;
    if (pid == env.control->daemon)
        env.control->enforce_until = 0;
    if (env.control->guardian)
        holds.delete(&pid);
    return 0;
}

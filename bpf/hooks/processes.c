/*
 * Fork, exec and exit. The scheduler's tracepoints fire once, whichever system call was used, and
 * only when it can no longer fail.
 *
 * Where the kernel may skip a program (see preemption.c), each of these is attached HOOK_COPIES
 * times. The first copy that runs does the work, and the others find it done.
 */
#include "common.h"
#include "../origins/lives.h"
#include "../access/privileges.h"
#include "../identity/assign.h"
#include "../identity/loaders.h"
#include "../record/records.h"
#include "../report/findings.h"
#include "../respond/execs.h"
#include "../respond/holds.h"
#include "../respond/programs.h"

/* Starts to watch a direct child of the --under process. The parent has no entry to copy. */
INLINE void add_first_generation(struct env *env, u64 task, u32 pid)
{
    struct thread *child = ensure_thread(env, pid, pid, current_share());
    if (!child)
        return;
    child->flags = THREAD_NEWBORN;
    child->hot.origin = ORIGIN_LAUNCHER;
    pass_on_session(env, child);
    if (env->control->scope.monitoring && in_cgroup())
        run_file(env, child, read64(read64(task + AT_TASK_MM) + AT_MM_EXE_FILE), SCRATCH_FORK);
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
        if (OPTION(OPTION_UNDER) && current_pid() == env.control->scope.under && pid == tid)
            add_first_generation(&env, task, pid);
        return 0;
    }
    struct thread *child = add_thread(&env, tid, parent);
    if (!child)
        return 0;
    child->pid = pid;
    child->access.described_at = 0;
    child->access.due = 0;
    child->access.has_clients = has_clients(parent);
    if (has_new_namespace(task)) /* fexit sees only the parent's return */
        (OPTION(OPTION_FEXIT) ? parent : child)->access.due |= DUE_NAMESPACE;
    if (!child->access.cgroup)
        child->access.cgroup = current_cgroup_id();
    descend_from(child, current_tid());
    pass_on_session(&env, child);
    push_pending_calls(child);
    child->hot.pending = child->hot.budget = child->report.described_at = child->respond.grace = 0;
    child->flags |= THREAD_NEWBORN;
    child->gaps.suspected |= child->gaps.at_risk || child->gaps.resumed;
    child->gaps.at_risk = child->gaps.resumed = false;
    if (!env.control->scope.monitoring)
        reset_call_history(child);
    return 0;
}

/*
 * The entry of the thread that has just made an exec. If it was not the thread group leader, it
 * takes over the leader's ID, after on_exit() has run for the leader.
 */
INLINE struct thread *thread_after_exec(struct env *env, u32 old_tid)
{
    u32 tid = current_tid();
    struct thread *thread = own_thread(old_tid);
    if (!thread)
        return belongs_in_scope(env) ? ensure_thread(env, tid, tid, current_share()) : NULL;
    if (old_tid != tid) {
        descend_from(thread, old_tid);
        thread = add_thread(env, tid, thread);
        delete_thread(old_tid);
    }
    return thread;
}

/*
 * Responds to the exec of a thread whose LFC is above 0, and reports it. With BPF LSM a refused
 * exec does not get this far. SIGKILL comes before the new program's first instruction.
 */
INLINE void anomalous_exec(struct env *env, struct thread *thread, struct block *profile, u64 bprm)
{
    struct program_event *event = open_program_event(env, bprm);
    if (event)
        find_new_program(&event->place, runs_script(bprm));
    enum response mode = response_to_exec(env, thread, profile);
    bool killed = mode == RESPONSE_ENFORCE && !bpf_send_signal(SIGKILL);
    if (mode != RESPONSE_OFF)
        report_refusal(env, thread, profile, event, killed);
    if (event && !killed && is_testing(profile->head.status) &&
        begin_exec_event(env, thread, profile, event)) {
        begin_severe_evidence(env, thread, &event->head);
        send_exec_event(env, thread, event);
    }
    close_program_event();
}

/* sched_process_exec(struct task_struct *task, pid_t old_pid, struct linux_binprm *bprm) */
int on_exec(struct bpf_raw_tracepoint_args *ctx)
{
    struct env env;
    if (!open_env(&env, ctx))
        return 0;
    struct thread *thread = thread_after_exec(&env, ctx->args[1]);
    u64 exec_id = read64(ctx->args[0] + AT_TASK_EXEC_ID);
    if (!thread || thread->gaps.exec_id == exec_id)
        return 0;
    thread->gaps.exec_id = exec_id;
    struct block *old = find_profile(thread->hot.ref);
    flush(&env, thread, old);
    clear_lfc_if_asked(thread);
    if (thread->detect.lfc && old && env.control->scope.monitoring && in_cgroup())
        anomalous_exec(&env, thread, old, ctx->args[2]);
    thread->identity.loading = LOADING_NONE;
    thread->access.due = DUE_RUN;
    thread->access.is_protected = is_protected(thread, old);
    copy_window(&thread->call.window_before, &thread->hot.window);
    reset_call_history(thread);
    thread->signals.altstack_size = thread->report.described_at = thread->access.described_at = 0;
    thread->signals.joined_late = !env.control->scope.monitoring;
    if (!env.control->scope.monitoring || !in_cgroup()) {
        thread->identity.via_env = false;
        assign_profile(thread, 0);
        return 0;
    }
    thread->flags = THREAD_EXECED;

    u64 file = executed_file(&env, thread, ctx->args[0], ctx->args[2]);
    if (!file)
        return 0;
    note_launch_name(ctx->args[2]);
    run_file(&env, thread, file, SCRATCH_EXEC);
    if (file == read64(ctx->args[2] + AT_BPRM_FILE) && starts_without_interpreter())
        thread->identity.loading = LOADING_POSSIBLE;
    struct block *profile = find_profile(thread->hot.ref);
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
    if (thread && env.control->scope.monitoring && may_be_recorded(&env, thread) && in_cgroup())
        record_end(&env, thread, bpf_get_current_task_btf());
    u32 origin = thread ? thread->hot.origin : ORIGIN_UNKNOWN;
    remove_thread(&env, current_tid());
    if (read32(read64(ctx->args[0] + AT_TASK_SIGNAL) + AT_SIGNAL_LIVE))
        return 0;
    report_exit(&env, origin);
    /* The whole process has ended, and its PID may be reused. */
    u32 pid = current_pid();
    if (pid == env.control->scope.under)
        env.control->scope.under = 0;
    if (pid == env.control->session.pid)
        env.control->session.pid = 0;
    if (pid == env.control->scope.daemon) {
        struct control_respond *respond = &env.control->respond;
        respond->hold_until = respond->refuses_execs = respond->refuses_programs = 0;
    }
    if (env.control->scope.guardian)
        forget_holds(ctx->args[0]);
    return 0;
}

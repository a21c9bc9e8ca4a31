/* The hooks that are attached only while a response can be enforced. */
#include "../core/scope.h"
#include "../origins/placement.h"
#include "../identity/assign.h"
#include "../respond/execs.h"
#include "../respond/programs.h"
#include "../respond/stops.h"

/* Keyed by thread, like `program_events`. A new entry is a copy of `blank_path`. */
AS_BYTES(path_text);
BPF_F_TABLE("hash", u32, struct path_text_bytes, program_paths, 128, 0);
BPF_ARRAY(blank_path, struct path_text_bytes, 1);

/*
 * Tracks the stop and continue signals sent to held processes. It runs under the target's signal
 * lock, so it sees signals in the order in which they take effect, and removes a hold before its
 * process can make another call.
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
    if (hold && to_process) /* PTRACE_ATTACH sends its SIGSTOP to a thread instead */
        hold->stopped = true;
    return 0;
}

/*
 * Whether a locked baseline refuses the file that an exec was given. A case that cannot be decided
 * here, such as an exec that takes the thread out of its workload, is left to on_check_program().
 */
INLINE bool is_refused_program(struct env *env, struct thread *thread, u64 bprm)
{
    u32 zero = 0, tid = current_tid();
    struct origin *origin = origin_at(thread->hot.origin);
    if (!origin || response_to_programs(env, &origin->policy) != RESPONSE_ENFORCE)
        return false;
    if (runs_script(bprm) || thread->access.opens_logins || thread->access.runtime ||
        thread->access.manager >= MANAGER_SCHEDULER || origin->policy.supervises ||
        was_moved(thread, RUNTIME_NONE) || is_protected(thread, find_profile(thread->hot.ref)))
        return false;
    void *blank = blank_path.lookup(&zero);
    if (blank)
        program_paths.update(&tid, blank);
    struct path_text *written = (struct path_text *)program_paths.lookup(&tid);
    if (!written)
        return false;
    u64 file = read64(bprm + AT_BPRM_FILE);
    begin_path(written, read64(file + AT_FILE_MOUNT) - AT_MOUNT_VFSMOUNT,
               read64(file + AT_FILE_DENTRY));
    finish_path(written);
    /* The path ends in NUL, since the blank entry is all zeros. */
    char *path = written->text + ONCE(written->start) % OBJECT_BYTES;
    char *name = written->text + (OBJECT_BYTES - ONCE(written->leaf)) % OBJECT_BYTES;
    bool is_allowed = is_runnable(&origin->policy, path, name);
    program_paths.delete(&tid);
    return !is_allowed;
}

/* Refuses an exec, where there is BPF LSM. Auditing one is left to on_exec(). */
/* bprm_check_security(struct linux_binprm *bprm), followed by the other modules' answer so far */
int on_bprm_check(struct bpf_raw_tracepoint_args *ctx)
{
    struct env env;
    struct thread *thread = find_thread(current_tid());
    if (ctx->args[1])
        return -EPERM;
    if (!thread || !in_cgroup() || !open_env(&env, ctx))
        return 0;
    u64 bprm = ctx->args[0];
    if (is_refused_program(&env, thread, bprm)) {
        count_refusal(&env, true);
        /* A closed file is not freed until the call returns, so on_run() can still report it. */
        thread->access.refused_file = read64(bprm + AT_BPRM_FILE);
        thread->access.due = DUE_RUN;
        return -EPERM;
    }
    struct block *profile = thread->detect.lfc ? follow_profile(thread) : NULL;
    if (!profile || response_to_exec(&env, thread, profile) != RESPONSE_ENFORCE)
        return 0;
    struct program_event *event = open_program_event(&env, bprm);
    if (event)
        find_place(&event->place, read64(bprm + AT_BPRM_FILE) + AT_FILE_PATH, PLACE_KIND_FILE);
    report_refusal(&env, thread, profile, event, true);
    close_program_event();
    return -EPERM;
}

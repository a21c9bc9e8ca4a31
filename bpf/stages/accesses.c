/*
 * The first stages, for a call that may be a new access:
 *
 *     [describe] -> access -> [run] -> write_path
 *         -> [runtime -> choose_origin -> [enter_origin -> [find_client -> announce]]
 *          -> check_program]
 *
 * The access is built in the SCRATCH_CALL slot, and goes on to sightings.c.
 */
#include "privileges.h"
#include "../access/files.h"
#include "../origins/lives.h"
#include "../origins/placement.h"
#include "../access/privileges.h"
#include "../access/routine.h"
#include "../respond/programs.h"

/*
 * Sends the new command line after an exec that was reported, and then checks the exec as an
 * access.
 */
int on_describe(void *ctx)
{
    struct env env;
    struct thread *thread = find_thread(current_tid());
    struct context_event *event = finding_scratch(SCRATCH_CALL);
    if (!thread || !event || !open_env(&env, ctx))
        return PASS_ON;
    thread->report.context_pending = false;
    begin_event(&event->head, EVENT_CONTEXT, thread->hot.ref);
    report_context(&env, event);
    return go_to_stage(ctx, STAGE_ACCESS);
}

/* The file that the current thread has begun to run, or that on_bprm_check() has just refused. */
INLINE u64 file_to_run(struct seen_call *call, struct access_event *event)
{
    u64 task = bpf_get_current_task(), file = call->thread->access.refused_file;
    call->thread->access.refused_file = 0;
    if (file) {
        event->refusal = RESPONSE_ENFORCE;
        event->facts.refused = true;
        return file;
    }
    if (call->thread->call.flags & THREAD_SCRIPT)
        file = dropped_script(task);
    event->is_script = file != 0;
    return file ? file : read64(read64(task + AT_TASK_MM) + AT_MM_EXE_FILE);
}

/* Begins the access of an exec. It is never skipped, since any exec may change the origin. */
int on_run(void *ctx)
{
    struct seen_call call;
    struct access_event *event = current_access(SCRATCH_CALL);
    if (!open_access_stage(&call, ctx) || !event)
        return PASS_ON;
    reset_access(event, call.thread->hot.origin, KIND_RUN);
    ONCE(event->hash) = file_to_run(&call, event);
    describe_open_file(event, ONCE(event->hash));
    event->facts.upper_layer = is_in_upper_layer(inode_of(ONCE(event->path.dentry)));
    event->file_size = read64(inode_of(ONCE(event->path.dentry)) + AT_INODE_SIZE);
    event->facts.network_input = has_network_input();
    event->facts.terminal_input = input_terminal() != 0;
    if (has_become_root(call.thread)) {
        call.thread->access.due |= DUE_ROOT;
        event->next_stage = STAGE_ACCESS;
    }
    return go_to_stage(ctx, STAGE_WRITE_PATH);
}

INLINE enum stage take_descriptor(struct seen_call *call, u32 kind, struct open_file *opened,
                                  u64 flags)
{
    if (!opened->dentry) /* another thread has closed it already */
        COUNT(&call->env, accesses_missed);
    if (!opened->dentry || kind == NO_ACCESS)
        return STAGE_RESUME;
    struct access_event *event = begin_access(&call->env, SCRATCH_CALL, call->thread, kind);
    return event && describe_descriptor(event, opened, flags) ? STAGE_WRITE_PATH : STAGE_RESUME;
}

/* The next stage for a call that `access_calls` lists. */
INLINE enum stage take_call(struct seen_call *call)
{
    void *task = bpf_get_current_task_btf(), *regs = call_registers(call->env.ctx, task);
    u64 code = code_of(call_number(regs), is_compat(task)), entry = access_call(code);
    s64 result = call_result(call->env.ctx, regs);
    struct arguments arguments;
    struct open_file opened;
    u64 *values = arguments.values;
    read_arguments(&arguments, regs, is_compat(task));
    switch ((u8)entry) {
    case CALL_CLASS_OPEN:
        if (result < 0)
            return is_refusal(result) ? STAGE_NAME : STAGE_RESUME;
        read_open_file(&opened, file_of_descriptor(result));
        u64 flags = flags_of_open(entry >> 8, values[1], values[2]);
        return take_descriptor(call, kind_of_open(opened.mode, flags), &opened, flags);
    case CALL_CLASS_MAP:
        if (code == CODE_MMAP && is_compat(task))
            read_packed_arguments(&arguments);
        if (result < 0 || !maps_code(values[2], values[3]))
            return STAGE_RESUME;
        read_open_file(&opened, file_of_descriptor((u32)values[4]));
        return take_descriptor(call, KIND_LOAD, &opened, 0);
    case CALL_CLASS_TRUNCATE:
        if (result || values[1])
            return STAGE_RESUME;
        read_open_file(&opened, file_of_descriptor((u32)values[0]));
        return take_descriptor(call, KIND_WRITE, &opened, O_TRUNC);
    case CALL_CLASS_EXEC:
        return is_refusal(result) ? STAGE_NAME : STAGE_RESUME;
    case CALL_CLASS_NAME:
        return result >= 0 || is_refusal(result) ? STAGE_NAME : STAGE_RESUME;
    case CALL_CLASS_SOCKET:
        return STAGE_SOCKET;
    case CALL_CLASS_ACCEPT:
        note_accept(result);
        return STAGE_RESUME;
    case CALL_CLASS_SET_USER:
        if (has_become_root(call->thread) || (result == -EPERM && !(u32)values[0]))
            return take_privilege(call, PRIVILEGE_ROOT, result < 0);
        return STAGE_RESUME;
    case CALL_CLASS_PRIVILEGE:
        notice_pivot(call->thread, code);
        if (uses_privilege(code, entry >> 8, values, result))
            return take_privilege(call, entry >> 8, result < 0);
    }
    return STAGE_RESUME;
}

/* Finds out what kind of access a call is, or begins one that an earlier hook marked as due. */
int on_access(void *ctx)
{
    struct seen_call call;
    if (!open_access_stage(&call, ctx))
        return PASS_ON;
    u8 due = call.thread->access.due;
    call.thread->access.due = 0;
    if (!call.env.control->access.enabled) {
        if (due & DUE_RUN) {
            call.thread->hot.origin = ORIGIN_UNKNOWN;
            call.thread->access.runtime = call.thread->access.program_size = 0;
            call.thread->access.manager = MANAGER_NONE;
        }
        call.thread->access.refused_file = 0;
        return go_to_stage(ctx, STAGE_RESUME);
    }
    if (due & DUE_RUN)
        return go_to_stage(ctx, STAGE_RUN);
    if (due & DUE_EXEC)
        return go_to_stage(ctx, take_privilege(&call, PRIVILEGE_EXEC, false));
    if (due)
        return go_to_stage(
            ctx, take_privilege(&call, due & DUE_ROOT ? PRIVILEGE_ROOT : PRIVILEGE_NAMESPACE, 0));
    return go_to_stage(ctx, take_call(&call));
}

/* Writes the path of the current access's file. */
int on_write_path(void *ctx)
{
    struct access_event *event = current_access(SCRATCH_CALL);
    if (!event)
        return PASS_ON;
    write_object_path(event);
    bool has_run = event->facts.kind == KIND_RUN && !event->facts.refused;
    return go_to_stage(ctx, has_run ? STAGE_RUNTIME : STAGE_CHECK_CACHE);
}

/*
 * Follows a container runtime through its execs, which stay in their origin. The daemon is told of
 * an OCI runtime's arguments, and so knows a container's names before its first program runs.
 */
int on_runtime(void *ctx)
{
    struct seen_call call;
    struct access_event *run = current_access(SCRATCH_CALL);
    if (!open_access_stage(&call, ctx) || !run)
        return PASS_ON;
    struct thread *thread = call.thread;
    ONCE(run->was_runtime) = thread->access.runtime;
    bool is_copy = runs_own_copy(thread, run);
    thread->access.program_size = run->file_size;
    if (is_copy)
        return go_to_stage(ctx, run->next_stage);
    ONCE(thread->access.runtime) = runtime_after(ONCE(run->was_runtime), run);
    if (!stays_within_runtimes(thread, ONCE(run->was_runtime)))
        return go_to_stage(ctx, STAGE_CHOOSE_ORIGIN);
    if (ONCE(thread->access.runtime) == RUNTIME_OCI)
        report_caller(&call.env, thread, SCRATCH_CALL, bpf_ktime_get_boot_ns());
    return go_to_stage(ctx, run->next_stage);
}

/* Decides whether the program that was just run moves its thread to another origin. */
int on_choose_origin(void *ctx)
{
    struct seen_call call;
    struct access_event *run = current_access(SCRATCH_CALL);
    struct origin_event *announcement = current_caller(SCRATCH_CALL);
    if (!open_access_stage(&call, ctx) || !run || !announcement)
        return PASS_ON;
    struct thread *thread = call.thread;
    if (run->origin == ORIGIN_UNKNOWN) {
        COUNT(&call.env, accesses_unplaced);
        return go_to_stage(ctx, STAGE_RESUME);
    }
    if (current_pid() == 1) /* init stays a launcher when it re-executes itself */
        return go_to_stage(ctx, STAGE_RESUME);
    ONCE(announcement->cause) = cause_of_exec(thread, run);
    ONCE(run->hash) =
        ONCE(announcement->cause) != CAUSE_MOVE || was_moved(thread, ONCE(run->was_runtime));
    if (ONCE(run->hash) && has_joined_container(run->was_runtime)) {
        ONCE(announcement->cause) = CAUSE_EXEC;
        thread->access.due |= DUE_EXEC;
        run->next_stage = STAGE_ACCESS;
    }
    thread->access.cgroup = current_cgroup_id();
    ONCE(thread->access.was_installing) =
        ONCE(run->hash) ? INSTALLING_NONE : thread->access.installing;
    ONCE(thread->access.installing) = installing_after(ONCE(thread->access.was_installing), run);
    /* A service that is not root cannot leave its workload by running a login program. */
    thread->access.opens_logins = has_role(run, ROLE_LOGIN) && !run->is_script &&
                                  (is_start(ONCE(announcement->cause)) ||
                                   thread->access.opens_logins || !(u32)bpf_get_current_uid_gid());
    ONCE(thread->access.helper) = helper_after(run);
    ONCE(thread->access.manager) = manager_after(thread, run, ONCE(announcement->cause));
    if (is_start(ONCE(announcement->cause)) && is_launcher(run, &announcement->caller.context)) {
        thread->hot.origin = ORIGIN_LAUNCHER;
        thread->access.manager =
            announcement->cause == CAUSE_SUPERVISED ? MANAGER_SUPERVISED : MANAGER_NONE;
        return go_to_stage(ctx, STAGE_RESUME);
    }
    return go_to_stage(ctx, ONCE(run->hash) ? STAGE_ENTER_ORIGIN : STAGE_CHECK_PROGRAM);
}

/* Computes the key of the origin that on_choose_origin() chose, and moves the thread into it. */
int on_enter_origin(void *ctx)
{
    struct seen_call call;
    struct access_event *run = current_access(SCRATCH_CALL);
    struct origin_event *announcement = current_caller(SCRATCH_CALL);
    struct origin *previous = run ? origin_at(run->origin) : NULL;
    if (!open_access_stage(&call, ctx) || !run || !announcement || !previous)
        return PASS_ON;
    run->hash = hash_in(call.env.control->identity.seed, announcement->cause);
    if (ONCE(announcement->cause) == CAUSE_LOGIN) {
        run->hash = hash_in(hash_in(run->hash, current_pid()), bpf_ktime_get_boot_ns());
    } else if (ONCE(announcement->cause) == CAUSE_JOB) {
        run->hash = hash_in(run->hash, (u32)bpf_get_current_uid_gid());
    } else {
        run->hash = hash_in(run->hash, previous->key);
        hash_cgroup(run);
    }
    if (ONCE(announcement->cause) != CAUSE_LOGIN && ONCE(announcement->cause) != CAUSE_MOVE) {
        hash_bytes(&run->hash, run->text, 0, ONCE(run->head.text_length), OBJECT_BYTES);
        add_command_line(&announcement->caller.context,
                         read64(bpf_get_current_task() + AT_TASK_MM));
        if (is_named_by_arguments(run, announcement))
            hash_arguments(run, announcement);
    }
    announcement->previous = run->origin;
    struct origin *origin =
        enter_origin(&call.env, call.thread, ONCE(run->hash), announcement->cause);
    announcement->origin = run->origin = call.thread->hot.origin;
    if (!origin)
        return go_to_stage(ctx, STAGE_RESUME);
    bool is_told = !origin->announced ||
                   (starts_a_phase(ONCE(announcement->cause)) && take_life_token(origin));
    return go_to_stage(ctx, is_told ? STAGE_FIND_CLIENT : STAGE_CHECK_PROGRAM);
}

/* Adds to an announcement the terminal and the client's address, in case it is of a login. */
int on_find_client(void *ctx)
{
    struct origin_event *announcement = current_caller(SCRATCH_CALL);
    if (!announcement)
        return PASS_ON;
    struct address address = {};
    read_internet_address(&address, parents_connection(), true);
    fill_endpoint(&announcement->client, &address, PROTOCOL_TCP);
    announcement->terminal = input_terminal();
    return go_to_stage(ctx, STAGE_ANNOUNCE);
}

/* Sends the daemon the details that it needs to name a new origin, or to follow a start. */
int on_announce(void *ctx)
{
    struct seen_call call;
    struct access_event *run = current_access(SCRATCH_CALL);
    struct origin_event *announcement = current_caller(SCRATCH_CALL);
    struct origin *origin = run ? origin_at(run->origin) : NULL;
    if (!open_access_stage(&call, ctx) || !run || !announcement || !origin)
        return PASS_ON;
    describe_caller(&announcement->caller, EVENT_ORIGIN, call.thread->hot.ref);
    u32 leaf = run->path.leaf;
    announcement->is_script = run->is_script;
    announcement->is_new = !origin->announced;
    add_command_end(announcement);
    bpf_probe_read_kernel(announcement->program, sizeof(announcement->program), run->text);
    begin_path(&run->path, read64(path_of_descriptor(AT_FDCWD) + AT_PATH_MOUNT) - AT_MOUNT_VFSMOUNT,
               read64(path_of_descriptor(AT_FDCWD) + AT_PATH_DENTRY));
    finish_path(&run->path);
    announcement->folder[copy_path(announcement->folder, OBJECT_BYTES, &run->path)] = 0;
    run->path.leaf = leaf;
    if (access_buffer.perf_submit(ctx, announcement, sizeof(*announcement)))
        COUNT(&call.env, notices_lost);
    else
        origin->announced = true;
    return go_to_stage(ctx, STAGE_CHECK_PROGRAM);
}

/* Responds to a program that a locked baseline does not have, before its first instruction. */
int on_check_program(void *ctx)
{
    struct seen_call call;
    struct access_event *run = current_access(SCRATCH_CALL);
    struct origin *origin = run ? origin_at(run->origin) : NULL;
    if (!open_access_stage(&call, ctx) || !run || !origin)
        return PASS_ON;
    enum response mode = response_to_programs(&call.env, &origin->policy);
    if (mode == RESPONSE_OFF || call.thread->access.is_protected)
        return go_to_stage(ctx, STAGE_CHECK_CACHE);
    if (!is_runnable(&origin->policy, run->text, last_name(run))) {
        run->facts.refused = mode == RESPONSE_ENFORCE && !bpf_send_signal(SIGKILL);
        run->refusal = run->facts.refused ? RESPONSE_ENFORCE : RESPONSE_AUDIT;
        count_refusal(&call.env, run->facts.refused);
    }
    return go_to_stage(ctx, STAGE_CHECK_CACHE);
}

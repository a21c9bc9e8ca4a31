/*
 * Which origin a thread has. A child inherits its parent's. Only an exec changes it: an exec by a
 * launcher, a scheduler or a supervisor, one that begins a login, or one after root has moved the
 * thread to another cgroup.
 * ebph/host/workloads.py applies the same rules to processes that were running before the daemon.
 */
#pragma once
#include "runtimes.h"
#include "../kernel/sockets.h"
#include "../report/callers.h"

#define SHELL_OPTION_BYTES 48
#define ENTRY_POINT_BYTES 512
#define SESSION_PID 3 /* PIDTYPE_SID */

/*
 * Whether root has put the current thread in another cgroup since its last exec. It has if the
 * cgroup is root's, or the thread was an OCI runtime: crun gives the cgroup to a container's own
 * root, and a rootless container's is its user's.
 */
INLINE bool was_moved(struct thread *thread, u32 was_runtime)
{
    if (!thread->access.cgroup || thread->access.cgroup == current_cgroup_id())
        return false;
    if (was_runtime && was_runtime != RUNTIME_ENGINE)
        return true;
    u64 attributes = read64(read64(current_cgroup() + AT_CGROUP_NODE) + AT_KERNFS_ATTRIBUTES);
    return !read32(attributes + AT_KERNFS_OWNER);
}

INLINE bool has_network_input(void)
{
    u64 file = file_of_descriptor(0);
    if ((mode_of(read64(file + AT_FILE_INODE)) & S_IFMT) != S_IFSOCK)
        return false;
    u16 family = read32(read64(read64(file + AT_FILE_PRIVATE) + AT_SOCKET_SOCK) + AT_SOCK_FAMILY);
    return family == AF_INET || family == AF_INET6;
}

/* Whether a shell was given a script to run, as opposed to `-c` or no arguments. */
INLINE bool names_a_script(struct context_event *context)
{
    u64 mm = read64(bpf_get_current_task() + AT_TASK_MM);
    u64 at = read64(mm + AT_MM_ARG_START), end = read64(mm + AT_MM_ARG_END);
    at += bpf_probe_read_user_str(context->command_line, COMMAND_LINE_BYTES, (void *)at);
    char *text = context->command_line + 2;
    text[-2] = text[-1] = 0;
    bpf_probe_read_user(text, SHELL_OPTION_BYTES + 1, (void *)at);
    ONCE(context->head.text_length) = end - at;
#pragma nounroll
    for (u32 i = 0; i < SHELL_OPTION_BYTES && i < ONCE(context->head.text_length); i++) {
        char *letter = text + i;
        /* The word after -o or -O is that option's value. */
        if (!letter[-1] && *letter != '-' && *letter != '+' && (letter[-2] | 0x20) != 'o')
            return true;
        if (*letter == 'c' && (!letter[1] || letter[-1] == '-'))
            return false;
    }
    return false;
}

/*
 * Whether the program that was just run is a launcher, which only starts another program. Root must
 * own its file.
 */
INLINE bool is_launcher(struct access_event *run, struct context_event *scratch)
{
    struct facts *facts = &run->facts;
    if (run->is_script || facts->owner || facts->memfd || facts->shared_folder)
        return false;
    if (has_role(run, ROLE_SHELL))
        return !facts->network_input && !names_a_script(scratch);
    return has_role(run, ROLE_LAUNCHER);
}

/* A thread's role in the package manager after an exec, given its role before. */
INLINE enum installing installing_after(u32 before, struct access_event *run)
{
    struct facts *facts = &run->facts;
    if (before == INSTALLING_DPKG)
        return before;
    if (!facts->owner && !facts->memfd && !facts->shared_folder) {
        bool is_root = !(u32)bpf_get_current_uid_gid();
        if (is_root && has_role(run, ROLE_DPKG))
            return INSTALLING_DPKG;
        if ((is_root && has_role(run, ROLE_APT)) ||
            (before == INSTALLING_APT && has_role(run, ROLE_APT_METHOD)))
            return INSTALLING_APT;
    }
    return before ? INSTALLING_HOOK : INSTALLING_NONE;
}

/* Whether a login program has just run a user's shell or command, and not a helper of its own. */
INLINE bool begins_login(struct thread *thread, struct access_event *run)
{
    if (!thread->access.opens_logins || has_role(run, ROLE_LOGIN))
        return false;
    u64 task = bpf_get_current_task();
    u64 session = read64(read64(task + AT_TASK_SIGNAL) + AT_SIGNAL_PIDS + 8 * SESSION_PID);
    char first = read_user32(read64(read64(task + AT_TASK_MM) + AT_MM_ARG_START));
    return first == '-' || session == read64(task + AT_TASK_THREAD_PID);
}

/* Why an exec would take its thread to another origin. CAUSE_MOVE if only a move could. */
INLINE enum cause cause_of_exec(struct thread *thread, struct access_event *run)
{
    u32 manager = ONCE(thread->access.manager);
    if (run->origin == ORIGIN_LAUNCHER)
        return manager == MANAGER_SUPERVISED ? CAUSE_SUPERVISED : CAUSE_START;
    struct origin *origin = origin_at(run->origin);
    bool supervises = manager == MANAGER_SUPERVISOR || (origin && origin->policy.supervises);
    if (supervises && !has_role(run, ROLE_SUPERVISOR))
        return CAUSE_SUPERVISED;
    if (manager == MANAGER_SCHEDULER && !has_role(run, ROLE_SCHEDULER))
        return CAUSE_JOB;
    return begins_login(thread, run) ? CAUSE_LOGIN : CAUSE_MOVE;
}

/* Whether a cause is the start of a service, which may pass through launchers. */
INLINE bool is_start(u32 cause)
{
    return cause == CAUSE_START || cause == CAUSE_SUPERVISED;
}

/*
 * A thread's part in starting other workloads after an exec. A service that is not root cannot
 * leave its workload by running a scheduler or a supervisor, and in a container they are like any
 * program.
 */
INLINE enum manager manager_after(struct thread *thread, struct access_event *run, u32 cause)
{
    u32 before = ONCE(thread->access.manager);
    bool is_in_job = cause == CAUSE_JOB || (before == MANAGER_JOB && !ONCE(run->hash));
    struct origin *origin = origin_at(run->origin);
    if (!origin ||
        origin->policy.has_image | run->was_runtime | run->facts.memfd | run->facts.shared_folder)
        return is_in_job ? MANAGER_JOB : MANAGER_NONE;
    if (is_in_job && has_role(run, ROLE_JOB_RUNNER) && !run->facts.owner)
        return MANAGER_SCHEDULER;
    bool is_trusted = is_start(cause) || before == MANAGER_SUPERVISOR ||
                      !((u32)bpf_get_current_uid_gid() | run->facts.owner);
    if (is_trusted && has_role(run, ROLE_SCHEDULER))
        return MANAGER_SCHEDULER;
    if (is_trusted && has_role(run, ROLE_SUPERVISOR))
        return MANAGER_SUPERVISOR;
    return is_in_job ? MANAGER_JOB : MANAGER_NONE;
}

/* Adds the path of the current cgroup to the hash. Unlike its ID, that survives a restart. */
INLINE void hash_cgroup(struct access_event *run)
{
    u64 cgroup = current_cgroup();
#pragma nounroll
    for (int i = 0; i < CGROUP_DEPTH && cgroup + AT_CGROUP_SELF; i++) {
        u32 name = read32(read64(cgroup + AT_CGROUP_NODE) + AT_KERNFS_HASH);
        ONCE(run->hash) = hash_in(ONCE(run->hash), name);
        cgroup = read64(cgroup + AT_CGROUP_PARENT) - AT_CGROUP_SELF;
    }
}

INLINE bool is_interpreter(struct access_event *run)
{
    return ONCE(run->roles) & (1 << ROLE_SHELL | 1 << ROLE_INTERPRETER) && !run->is_script;
}

/* What sort of helper an exec has started. `run->hash` says whether it begins an origin. */
INLINE enum helper helper_after(struct access_event *run)
{
    struct facts *facts = &run->facts;
    if (has_role(run, ROLE_AUTHENTICATOR) && !(facts->owner | facts->memfd | facts->shared_folder))
        return HELPER_AUTHENTICATOR;
    return !ONCE(run->hash) && is_interpreter(run) ? HELPER_INTERPRETER : HELPER_NONE;
}

/* Whether a command line has a colon before a letter, as an entry point such as `shop:app` does. */
INLINE bool may_name_entry_point(struct context_event *context)
{
    u64 ones = 0x0101010101010101, found = 0;
#pragma nounroll
    for (u32 at = 0; at < ENTRY_POINT_BYTES; at += sizeof(u64)) {
        s64 left = (s64)ONCE(context->head.text_length) - at;
        OPAQUE(left);
        if (left <= 0)
            break;
        u64 short_by = (sizeof(u64) - left) & (s64)(left - sizeof(u64)) >> 63;
        u64 word = *(u64 *)(context->command_line + at) << 8 * short_by ^ ':' * ones;
        u64 next = *(u64 *)(context->command_line + at + 1) << 8 * short_by;
        /* The top bit of each byte that is 0 in `word`, and has the bit of a letter in `next`. */
        found |= (word - ones) & ~word & next << 1 & ones << 7;
    }
    return found;
}

/* Whether the arguments of an exec may be part of its workload's name. They are in `announcement`.
 */
INLINE bool is_named_by_arguments(struct access_event *run, struct origin_event *announcement)
{
    if (!is_start(ONCE(announcement->cause)))
        return true;
    return run->is_script ? may_name_entry_point(&announcement->caller.context)
                          : is_interpreter(run);
}

/* Adds the end of a command line that was cut. Java has its main class there. */
INLINE void add_command_end(struct origin_event *announcement)
{
    u64 mm = read64(bpf_get_current_task() + AT_TASK_MM), end = read64(mm + AT_MM_ARG_END);
    announcement->command_bytes = end - read64(mm + AT_MM_ARG_START);
    void *from =
        announcement->caller.context.head.text_cut ? (void *)end - COMMAND_END_BYTES : NULL;
    bpf_probe_read_user(announcement->command_end, COMMAND_END_BYTES, from); /* or zeros */
}

/* Hashes the arguments and the working folder, which distinguish an interpreter's scripts. */
INLINE void hash_arguments(struct access_event *run, struct origin_event *announcement)
{
    struct context_event *context = &announcement->caller.context;
    u64 folder = inode_of(read64(path_of_descriptor(AT_FDCWD) + AT_PATH_DENTRY));
    run->hash = hash_in(run->hash, read64(folder + AT_INODE_NUMBER));
    run->hash = hash_in(run->hash, read32(folder + AT_INODE_GENERATION));
    add_command_end(announcement);
#pragma nounroll
    for (u32 at = 0; at < COMMAND_END_BYTES; at += sizeof(u64))
        ONCE(run->hash) = hash_in(ONCE(run->hash), *(u64 *)(announcement->command_end + at));
    hash_bytes(&run->hash, context->command_line, 0, ONCE(context->head.text_length),
               COMMAND_LINE_BYTES);
}

/* Moves a thread to the origin with `key`. Returns the origin, or NULL if the table has no room. */
INLINE struct origin *enter_origin(struct env *env, struct thread *thread, u64 key, u64 cause)
{
    u32 index = claim_origin(key);
    if (index == ORIGIN_UNKNOWN)
        COUNT(env, origins_refused);
    ONCE(thread->hot.origin) = index;
    thread->access.has_clients = false;
    struct origin *origin = origin_at(ONCE(thread->hot.origin));
    if (!origin || index == ORIGIN_UNKNOWN)
        return NULL;
    origin->used_at = bpf_ktime_get_boot_ns();
    ADD(origin->starts, 1);
    if (!origin->policy.salt) {
        origin->policy.salt = hash_in(key, origin->used_at) | 1; /* differs from any earlier salt */
        origin->policy.is_login = cause == CAUSE_LOGIN;
        origin->policy.unchecked = cause == CAUSE_LOGIN ? 1 << KIND_LOAD | 1 << KIND_CONNECT : 0;
    }
    return origin;
}

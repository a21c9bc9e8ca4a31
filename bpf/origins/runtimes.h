/*
 * A thread's role in a container runtime. Runtimes do whatever root asks, so their accesses are not
 * learnt or checked. ebph/model/workloads/containers.py has their names.
 */
#pragma once
#include "../access/objects.h"
#include "../kernel/calls.h"
#include "../kernel/cgroups.h"

#define UPID_BYTES 16

/*
 * Whether a thread is an OCI runtime that has re-executed itself. Each does so, from a sealed copy
 * of its own file.
 */
INLINE bool runs_own_copy(struct thread *thread, struct access_event *run)
{
    u32 before = thread->access.runtime, size = thread->access.program_size;
    if (!before || before == RUNTIME_ENGINE)
        return false;
    return size ? run->file_size == size : run->facts.deleted || run->facts.cut;
}

/* A thread's role in a runtime after an exec, given its role before. */
INLINE enum runtime runtime_after(u32 before, struct access_event *run)
{
    struct facts *facts = &run->facts;
    if (facts->owner | facts->memfd | facts->shared_folder | facts->upper_layer | run->is_script)
        return RUNTIME_NONE;
    bool is_root = !(u32)bpf_get_current_uid_gid();
    if (has_role(run, ROLE_OCI_RUNTIME))
        return is_root ? RUNTIME_OCI : RUNTIME_ROOTLESS;
    bool helps = before == RUNTIME_ENGINE && has_role(run, ROLE_ENGINE_HELPER);
    return is_root && (helps || has_role(run, ROLE_ENGINE)) ? RUNTIME_ENGINE : RUNTIME_NONE;
}

/*
 * Whether one part of a runtime has run another: an engine has run any part, or an OCI runtime has
 * run an engine as its hook. A hook stays in the same cgroup, unlike a container's program that has
 * an engine's name.
 */
INLINE bool stays_within_runtimes(struct thread *thread, u32 before)
{
    u32 now = ONCE(thread->access.runtime);
    if (before == RUNTIME_OCI && now == RUNTIME_ENGINE)
        return thread->access.cgroup == current_cgroup_id();
    return before == RUNTIME_ENGINE && now;
}

/* Notes the call by which an OCI runtime gives a new container its root folder. */
INLINE void notice_pivot(struct thread *thread, u64 call)
{
    if (call == CODE_PIVOT_ROOT && thread->access.runtime == RUNTIME_OCI)
        thread->access.runtime = RUNTIME_STARTING;
    if (call == CODE_PIVOT_ROOT && thread->access.runtime == RUNTIME_ROOTLESS)
        thread->access.runtime = RUNTIME_ROOTLESS_STARTING;
}

/* Whether a thread whose role was `before` has joined a container that was already running. */
INLINE bool has_joined_container(u32 before)
{
    u64 pid = read64(bpf_get_current_task() + AT_TASK_THREAD_PID);
    u64 innermost = pid + AT_PID_NUMBERS + UPID_BYTES * (u64)read32(pid + AT_PID_LEVEL);
    bool has_not_pivoted = before == RUNTIME_OCI || before == RUNTIME_ROOTLESS;
    return has_not_pivoted && read32(innermost) != 1; /* --no-pivot still makes a PID 1 */
}

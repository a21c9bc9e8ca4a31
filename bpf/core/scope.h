/* Which processes are watched: all, those in a cgroup, or the descendants of one process. */
#pragma once
#include "env.h"

BPF_CGROUP_ARRAY(scope_cgroup, 1);

/* Whether the current thread is in the daemon's --cgroup; true if there is none. */
INLINE bool in_cgroup(void)
{
    if (likely(!OPTION(OPTION_CGROUP)))
        return true;
    return scope_cgroup.check_current_task(0) == 1;
}

/*
 * Whether the current thread should be watched. With --under, threads are added only at a fork. The
 * daemon is not watched, and neither are its children: the guardian and dpkg-query.
 */
INLINE bool belongs_in_scope(struct env *env)
{
    u32 pid = current_pid();
    u32 parent = read32(read64(bpf_get_current_task() + AT_TASK_PARENT) + AT_TASK_TGID);
    return !OPTION(OPTION_UNDER) && pid != env->control->scope.daemon &&
           parent != env->control->scope.daemon && pid != env->control->scope.guardian &&
           in_cgroup();
}

/* A task's cgroup, under cgroup v1 or v2. ebph/host/cgroups.py applies the same rule to /proc. */
#pragma once
#include "fields.h"

/* The current thread's cgroup v2; or where that is the root, its cgroup of the pids controller. */
INLINE u64 current_cgroup(void)
{
    u64 all = read64(bpf_get_current_task() + AT_TASK_CGROUPS);
    u64 unified = read64(all + AT_CSS_SET_CGROUP);
    if (pids_cgrp_id < 0 || read64(unified + AT_CGROUP_PARENT))
        return unified;
    return read64(read64(all + AT_CSS_SET_STATES + 8 * pids_cgrp_id) + AT_CSS_CGROUP);
}

INLINE u64 current_cgroup_id(void)
{
    return read64(read64(current_cgroup() + AT_CGROUP_NODE) + AT_KERNFS_ID);
}

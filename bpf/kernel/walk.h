/*
 * The one walk from a file up to the root, which every feature that needs a path uses:
 *
 *     struct walk walk = {.dentry = dentry, .mount = mount};
 *     FOR_EACH_NAME(each, &walk, MOST_STEPS)
 *         ... the name of the dentry `each`, from the last name of the path to the first ...
 */
#pragma once
#include "files.h"

enum walk_end {
    WALK_END_NOT_REACHED, /* after the loop: it ran out of steps, or was left with `break` */
    WALK_END_TOP_MOUNT,   /* at the root folder of a mount that is not mounted on another */
    WALK_END_NO_PARENT,   /* at the root of a file system, or at a file in no folder (a memfd) */
};

struct walk {
    u64 dentry;
    u64 mount; /* a `struct mount`; or 0, to ignore mounts and stay in the dentry's file system */
    enum walk_end end;
};

/*
 * Moves up to the parent folder, and returns the dentry that it left. At the root folder of a mount
 * it moves to the mount point instead and returns 0, since that step adds no name to the path.
 */
INLINE u64 step_up(struct walk *walk)
{
    u64 dentry = walk->dentry, mount = walk->mount;
    if (!mount || dentry != read64(mount + AT_MOUNT_ROOT)) {
        walk->dentry = read64(dentry + AT_DENTRY_PARENT);
        if (walk->dentry == dentry)
            walk->end = WALK_END_NO_PARENT;
        return dentry;
    }
    walk->mount = read64(mount + AT_MOUNT_PARENT);
    if (walk->mount == mount)
        walk->end = WALK_END_TOP_MOUNT;
    else
        walk->dentry = read64(mount + AT_MOUNT_POINT);
    return 0;
}

/*
 * Runs the next statement for each dentry on the way up. Each name and each mount takes a step. For
 * a dentry that has no parent, the walk's `end` is already set when the statement runs.
 */
/* clang-format off */
#define FOR_EACH_NAME(dentry, walk, most_steps)                                                    \
    _Pragma("nounroll")                                                                            \
    for (u64 dentry, step = 0; step < (most_steps) && !(walk)->end; step++)                        \
        if ((dentry = step_up(walk)))
/* clang-format on */

/* Whether a walk ended at the root of the current thread's mount namespace. */
INLINE bool reached_namespace_root(struct walk *walk)
{
    u64 mounts = read64(read64(bpf_get_current_task() + AT_TASK_NAMESPACES) + AT_NS_MOUNTS);
    return walk->end == WALK_END_TOP_MOUNT && walk->mount == read64(mounts + AT_MOUNTS_ROOT);
}

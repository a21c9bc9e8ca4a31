/*
 * The one walk from a file up to the root, which every feature that needs a path uses:
 *
 *     struct walk walk = {.dentry = dentry, .mount = mount};
 *     WALK_UP(&walk, MOST_STEPS, add_name, text);
 *
 * Debian's verifiers go through every step of the loop, once for each branch in it. So check any
 * change here with tests/live/bpf/test_verifier.py in a guest.
 */
#pragma once
#include "files.h"

enum walk_end {
    WALK_END_NOT_REACHED, /* the walk ran out of steps, or its visitor stopped it */
    WALK_END_TOP_MOUNT,   /* at the root folder of a mount that is not mounted on another */
    WALK_END_NO_PARENT,   /* at the root of a file system, or at a file in no folder (a memfd) */
};

struct walk {
    u64 dentry;
    u64 mount;           /* a `struct mount` */
    bool ignores_mounts; /* it stays in the dentry's file system; must be a constant */
    enum walk_end end;
};

/* If the walk is at the root folder of a mount, moves it to the mount point, and returns true. */
INLINE bool leave_mount(struct walk *walk)
{
    u64 mount = walk->mount;
    if (walk->ignores_mounts || walk->dentry != read64(mount + AT_MOUNT_ROOT))
        return false;
    walk->mount = read64(mount + AT_MOUNT_PARENT);
    if (walk->mount == mount)
        walk->end = WALK_END_TOP_MOUNT;
    else
        walk->dentry = read64(mount + AT_MOUNT_POINT);
    return true;
}

/*
 * Calls `visit(dentry, parent, ...)` for each name of the path, from the last to the first, until
 * that returns false. Each name and each mount takes a step. It is a macro since BPF cannot call a
 * function through a pointer.
 */
/* clang-format off */
#define WALK_UP(walk, most_steps, visit, ...)                                                      \
    _Pragma("nounroll")                                                                            \
    for (int step = 0; step < (most_steps); step++) {                                              \
        if (leave_mount(walk)) {                                                                   \
            if ((walk)->end)                                                                       \
                break;                                                                             \
            continue;                                                                              \
        }                                                                                          \
        u64 parent = read64((walk)->dentry + AT_DENTRY_PARENT);                                    \
        if (!visit((walk)->dentry, parent, ##__VA_ARGS__))                                         \
            break;                                                                                 \
        if (parent == (walk)->dentry) {                                                            \
            (walk)->end = WALK_END_NO_PARENT;                                                      \
            break;                                                                                 \
        }                                                                                          \
        (walk)->dentry = parent;                                                                   \
    }
/* clang-format on */

/* Whether a walk ended at the root of the current thread's mount namespace. */
INLINE bool reached_namespace_root(struct walk *walk)
{
    if (walk->end != WALK_END_TOP_MOUNT)
        return false;
    u64 mounts = read64(read64(bpf_get_current_task() + AT_TASK_NAMESPACES) + AT_NS_MOUNTS);
    return walk->mount == read64(mounts + AT_MOUNTS_ROOT);
}

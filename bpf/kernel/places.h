/* Where a file or folder is, from the kernel's own structures. ebph/recording/places.py reads it.
 */
#pragma once
#include "files.h"

#define AT_FDCWD (-100)

/* One step toward the root: out of a mount, or to a parent. False once there is no further. */
INLINE bool step_up(struct place *place)
{
    u64 dentry = ONCE(place->dentry), mount = ONCE(place->mount);
    if (dentry == read64(mount + AT_MOUNT_ROOT)) {
        ONCE(place->dentry) = read64(mount + AT_MOUNT_POINT);
        ONCE(place->mount) = read64(mount + AT_MOUNT_PARENT);
        if (ONCE(place->mount) != mount)
            return true;
        if (!is_root_mount(mount))
            place->state = PLACE_STATE_CUT;
        return false;
    }
    ONCE(place->length) +=
        bpf_probe_read_kernel_str(place->names + ONCE(place->length) % PLACE_BYTES, NAME_BYTES,
                                  (void *)read64(dentry + AT_DENTRY_NAME));
    ONCE(place->dentry) = read64(dentry + AT_DENTRY_PARENT);
    return ONCE(place->dentry) != dentry; /* a memfd is in no folder */
}

/*
 * Fills in `place` from the address of a `struct path`, up to the root of its mount namespace. The
 * walk keeps its state in `place`, where the verifier does not follow it.
 */
INLINE void find_place(struct place *place, u64 path, u8 kind)
{
    place->dentry = read64(path + AT_PATH_DENTRY);
    place->mount = read64(path + AT_PATH_MOUNT) - AT_MOUNT_VFSMOUNT;
    place->length = place->separator = 0;
    place->kind = kind;
    place->state = PLACE_STATE_UNKNOWN;
    if (!ONCE(place->dentry))
        return;
    place->state = PLACE_STATE_WHOLE;
    if (!read32(inode_of(ONCE(place->dentry)) + AT_INODE_LINKS))
        place->state = PLACE_STATE_DELETED;
#pragma nounroll
    for (int i = 0; i < PLACE_STEPS && ONCE(place->length) < PLACE_BYTES; i++) {
        if (!step_up(place))
            return;
    }
    place->state = PLACE_STATE_CUT;
}

/* The place of the program that the current thread has just begun to run. */
INLINE void find_new_program(struct place *place, bool script)
{
    u64 task = bpf_get_current_task();
    u64 file = script ? dropped_script(task) : read64(read64(task + AT_TASK_MM) + AT_MM_EXE_FILE);
    OPAQUE(file);
    find_place(place, file + AT_FILE_PATH, PLACE_KIND_FILE);
}

/* The address of the `struct path` of the current thread's root folder. */
INLINE u64 root_folder(void)
{
    return read64(bpf_get_current_task() + AT_TASK_FS) + AT_FS_ROOT;
}

/* The same for a descriptor of the current thread, or for its working folder. */
INLINE u64 path_of_descriptor(s32 fd)
{
    if (fd == AT_FDCWD)
        return read64(bpf_get_current_task() + AT_TASK_FS) + AT_FS_PWD;
    return file_of_descriptor((u32)fd) + AT_FILE_PATH;
}

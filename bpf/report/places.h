/*
 * The full path of a file or folder, as a `struct place`, for events about an exec and for
 * recordings. ebph/recording/places.py reads it.
 */
#pragma once
#include "../kernel/walk.h"

/* Appends a dentry's name. Returns false if more names follow and there is no room for them. */
INLINE bool add_to_place(u64 dentry, u64 parent, struct place *place)
{
    ONCE(place->length) +=
        bpf_probe_read_kernel_str(place->names + ONCE(place->length) % PLACE_BYTES, NAME_BYTES,
                                  (void *)read64(dentry + AT_DENTRY_NAME));
    return parent == dentry || ONCE(place->length) < PLACE_BYTES;
}

/* Fills in `place` from the address of a `struct path`, up to the root of its mount namespace. */
INLINE void find_place(struct place *place, u64 path, u8 kind)
{
    struct walk walk = {.dentry = read64(path + AT_PATH_DENTRY),
                        .mount = read64(path + AT_PATH_MOUNT) - AT_MOUNT_VFSMOUNT};
    place->length = place->separator = 0;
    place->kind = kind;
    place->state = PLACE_STATE_UNKNOWN;
    if (!walk.dentry)
        return;
    place->state = PLACE_STATE_WHOLE;
    if (!read32(inode_of(walk.dentry) + AT_INODE_LINKS))
        place->state = PLACE_STATE_DELETED;
    WALK_UP(&walk, PLACE_STEPS, add_to_place, place);
    if (walk.end != WALK_END_NO_PARENT && !reached_namespace_root(&walk))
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

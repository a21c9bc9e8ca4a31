/*
 * The names by which files are run. An upgrade may keep a program's name but point a symbolic link
 * in its path at another folder. So the name is one more way to find a new file's predecessor.
 */
#pragma once
#include "../core/blocks.h"
#include "../kernel/files.h"
#include "file_ids.h"

/* A ref for each name that the daemon has found to be trustworthy. Only the daemon writes here. */
BPF_F_TABLE("hash", struct launch_name, u64, aliases, SIZED_AT_LOAD, BPF_F_NO_PREALLOC);
/* The ref that each name had when it was last sent to the daemon. */
BPF_TABLE("lru_hash", struct launch_name, u64, names_announced, 512);

/* Saves the name given to an exec in the exec hook's scratch event, for ensure_profile(). */
INLINE void note_launch_name(u64 bprm)
{
    struct file_event *event = scratch_event(SCRATCH_EXEC + OPTION(OPTION_COPY));
    if (!event)
        return;
    struct launch_name *name = &event->launch;
    __builtin_memset(name, 0, sizeof(*name));
    bpf_probe_read_kernel_str(name->text, sizeof(name->text),
                              (void *)read64(bprm + AT_BPRM_FILENAME));
    u64 start = name->text[0] == '/' ? root_folder() : path_of_descriptor(AT_FDCWD);
    u64 folder = inode_of(backing_dentry(read64(start + AT_PATH_DENTRY)));
    name->folder_inode = read64(folder + AT_INODE_NUMBER);
    name->folder_device = read32(read64(folder + AT_INODE_SB) + AT_SB_DEVICE);
}

/* Whether the daemon still has to be told that the event's name leads to this profile. */
INLINE bool is_new_name(struct file_event *event, u64 ref)
{
    if (!event->launch.text[0])
        return false;
    u64 *announced = names_announced.lookup(&event->launch);
    return !announced || *announced != ref;
}

/* The profile of the file that the event's name last led to, if it is an alias. */
INLINE struct block *aliased_profile(struct file_event *event)
{
    u64 *ref = aliases.lookup(&event->launch);
    return ref ? find_profile(*ref) : NULL;
}

/* The kernel's files, dentries and inodes, and how they differ between kernels. */
#pragma once
#include "fields.h"

#define AT_FDCWD (-100)
#define FMODE_EXEC 0x20
#define S_IFMT 0170000
#define S_IFCHR 0020000
#define S_IFDIR 0040000
#define S_IFBLK 0060000
#define S_IFREG 0100000
#define S_IFLNK 0120000
#define S_IFSOCK 0140000
#define S_ISUID 04000
#define S_ISGID 02000
#define S_IROTH 04
#define S_IWOTH 02
#define PROC_MAGIC 0x9fa0
#define OVERLAYFS_MAGIC 0x794c7630
#define BTRFS_MAGIC 0x9123683e
#define BTRFS_SUBVOLUME_INODE 256

/*
 * A script whose exec closes more files gets its interpreter's profile, and counts in
 * scripts_missed.
 */
#define TASK_WORKS_SEARCHED 512

INLINE u64 inode_time(u64 seconds, u64 nanoseconds)
{
    /* Newer kernels keep a flag in the top bit of the nanoseconds. */
    return read64(seconds) * SECOND + (read32(nanoseconds) & 0x3fffffff);
}

INLINE u64 inode_of(u64 dentry)
{
    return read64(dentry + AT_DENTRY_INODE);
}

INLINE u64 filesystem_magic(u64 inode)
{
    return read64(read64(inode + AT_INODE_SB) + AT_SB_MAGIC);
}

/* Whether `dentry` can be the real file, in one of the layers, behind an overlayfs inode. */
INLINE bool is_backing_file(u64 dentry, u64 overlay_inode)
{
    u64 inode = inode_of(dentry);
    return inode && read64(inode + AT_INODE_SB) == read64(dentry + AT_DENTRY_SB) &&
           read64(inode + AT_INODE_SIZE) == read64(overlay_inode + AT_INODE_SIZE);
}

/*
 * The dentry of the layer that holds an overlayfs file, which all mounts of an image share.
 * overlayfs is often a module loaded after we start, so its BTF is of no use. Its inode is followed
 * by the upper dentry and then the lower path: in place up to Linux 6.4, behind a pointer since.
 * Each candidate is checked, and a layout that fits none leaves the overlay's own dentry.
 */
INLINE u64 backing_dentry(u64 dentry)
{
    u64 inode = inode_of(dentry);
    if (filesystem_magic(inode) != OVERLAYFS_MAGIC)
        return dentry;
    u64 private = inode + SIZE_INODE;
    u64 candidate = read64(private);
    if (!candidate) {
        candidate = read64(private + 16);
        if (!is_backing_file(candidate, inode))
            candidate = read64(read64(private + 8) + 16);
    }
    return is_backing_file(candidate, inode) ? candidate : dentry;
}

/* Whether a file is in the upper layer of an overlayfs, and so was made or changed through that. */
INLINE bool is_in_upper_layer(u64 inode)
{
    return filesystem_magic(inode) == OVERLAYFS_MAGIC && read64(inode + SIZE_INODE);
}

/* Whether an address is that of a `struct file` which the kernel opened in order to run it. */
INLINE bool was_opened_to_run(u64 file)
{
    u64 inode = read64(file + AT_FILE_INODE);
    return inode && inode == inode_of(read64(file + AT_FILE_DENTRY)) &&
           read32(file + AT_FILE_FLAGS) & FMODE_EXEC;
}

/*
 * The script behind an exec, or 0.
 *
 * By sched_process_exec the kernel has replaced the script with its interpreter and released it.
 * But a released file stays in the task's work list until the call returns. The script was the
 * first executed file to be released, so it is the last one in that list. Work queued by a timer
 * tick may follow it.
 */
INLINE u64 dropped_script(u64 task)
{
    u64 work = read64(task + AT_TASK_WORKS), script = 0;
#pragma nounroll
    for (int i = 0; i <= TASK_WORKS_SEARCHED && work; i++) {
        if (was_opened_to_run(work - AT_FILE_WORK))
            script = work - AT_FILE_WORK;
        work = read64(work);
    }
    return work ? 0 : script;
}

/* The `struct file` behind a descriptor of a task, or 0. */
INLINE u64 file_of_task(u64 task, u64 fd)
{
    u64 table = read64(read64(task + AT_TASK_FILES) + AT_FILES_TABLE);
    if (fd >= read32(table + AT_FDTABLE_SIZE))
        return 0;
    return read64(read64(table + AT_FDTABLE_FILES) + fd * sizeof(u64));
}

INLINE u64 file_of_descriptor(u64 fd)
{
    return file_of_task(bpf_get_current_task(), fd);
}

/* The address of the `struct path` of the current thread's root folder. */
INLINE u64 root_folder(void)
{
    return read64(bpf_get_current_task() + AT_TASK_FS) + AT_FS_ROOT;
}

/* The address of the `struct path` of a descriptor, or of the working folder for AT_FDCWD. */
INLINE u64 path_of_descriptor(s32 fd)
{
    if (fd == AT_FDCWD)
        return read64(bpf_get_current_task() + AT_TASK_FS) + AT_FS_PWD;
    return file_of_descriptor((u32)fd) + AT_FILE_PATH;
}

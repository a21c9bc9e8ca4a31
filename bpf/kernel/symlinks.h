/* Where a symbolic link leads, as far as that can be read without asking its filesystem. */
#pragma once
#include "files.h"

#define EXT4_MAGIC 0xef53
#define XFS_MAGIC 0x58465342

/* Names as words, with their final NUL. */
#define NAME_FD 0x6466ULL
#define NAME_CWD 0x647763ULL
#define NAME_EXE 0x657865ULL
#define NAME_ROOT 0x746f6f72ULL
#define NAME_SELF 0x666c6573ULL
#define NAME_THREAD_S 0x732d646165726874ULL /* the first word of thread-self */

/* ext4 and XFS are often modules, whose BTF we lack. Their own fields come before the inode. */
#define PRIVATE_WORDS_SEARCHED 64
#define EXT4_ONE_EXTENT 0x40001f30aULL /* a header: magic, one entry, room for four, depth 0 */
#define EXT4_EXTENT_START_HIGH 18      /* bytes from the header */
#define EXT4_EXTENT_START_LOW 20
#define XFS_FORK_DATA 24 /* bytes from the fork's size to the address of its data */

#define XARRAY_LEVELS 8
#define XARRAY_SLOTS 64
#define XARRAY_NODE_TAG 2

/* The first eight bytes of a dentry's name, padded with NULs. */
INLINE u64 name_word(u64 dentry)
{
    char name[sizeof(u64) + 1] __attribute__((aligned(8))) = {};
    bpf_probe_read_kernel_str(name, sizeof(name), (void *)read64(dentry + AT_DENTRY_NAME));
    return *(u64 *)name;
}

/* The `struct path` that a process's root, cwd, exe or fd/N in /proc stands for, or 0. */
INLINE u64 magic_link_path(u64 dentry)
{
    u64 entry = inode_of(dentry) - AT_PROC_INODE;
    u64 task = read64(read64(entry + AT_PROC_PID) + AT_PID_TASKS) - AT_TASK_PID_LINKS;
    if (name_word(read64(dentry + AT_DENTRY_PARENT)) == NAME_FD) {
        u64 table = read64(read64(task + AT_TASK_FILES) + AT_FILES_TABLE);
        u64 fd = read32(entry + AT_PROC_FD);
        if (fd >= read32(table + AT_FDTABLE_SIZE))
            return 0;
        return read64(read64(table + AT_FDTABLE_FILES) + fd * sizeof(u64)) + AT_FILE_PATH;
    }
    u64 name = name_word(dentry);
    if (name == NAME_EXE)
        return read64(read64(task + AT_TASK_MM) + AT_MM_EXE_FILE) + AT_FILE_PATH;
    if (name == NAME_CWD)
        return read64(task + AT_TASK_FS) + AT_FS_PWD;
    return name == NAME_ROOT ? read64(task + AT_TASK_FS) + AT_FS_ROOT : 0;
}

/* The number under which the /proc that has `dentry` lists a task. */
INLINE u64 number_in_proc(u64 task, u64 dentry)
{
    u64 proc = read64(read64(dentry + AT_DENTRY_SB) + AT_SB_PRIVATE);
    u64 level = read32(read64(proc + AT_PROC_PID_NS) + AT_PID_NS_LEVEL);
    u64 each = AT_UPID_NS + sizeof(u64);
    return read32(read64(task + AT_TASK_THREAD_PID) + AT_PID_NUMBERS + level * each);
}

/* Searches backward from an inode for a word that equals `value`. Returns its address, or 0. */
INLINE u64 private_word(u64 inode, u64 value)
{
#pragma nounroll
    for (int i = 0; i < PRIVATE_WORDS_SEARCHED; i++) {
        inode -= sizeof(u64);
        OPAQUE(inode);
        if (read64(inode) == value)
            return inode;
    }
    return 0;
}

/* The folio that a mapping has for a page, or 0. */
INLINE u64 cached_folio(u64 mapping, u64 page)
{
    u64 entry = read64(mapping + AT_MAPPING_PAGES);
#pragma nounroll
    for (int i = 0; i < XARRAY_LEVELS && entry % 4 == XARRAY_NODE_TAG; i++) {
        u64 node = entry - XARRAY_NODE_TAG, shift = read32(node + AT_XARRAY_SHIFT) % 64;
        entry = read64(node + AT_XARRAY_SLOTS + (page >> shift) % XARRAY_SLOTS * sizeof(u64));
    }
    return entry;
}

/* ext4 keeps a link of 60 bytes or more in a block, which it reads through the device's cache. */
INLINE u64 ext4_link_text(u64 inode)
{
    u64 header = private_word(inode, EXT4_ONE_EXTENT), sb = read64(inode + AT_INODE_SB);
    u64 block = (u64)(u16)read32(header + EXT4_EXTENT_START_HIGH) << 32 |
                read32(header + EXT4_EXTENT_START_LOW);
    u64 bits = read32(sb + AT_SB_BLOCK_BITS) % 64, position = block << bits;
    u64 device = read64(sb + AT_SB_BLOCK_DEVICE);
#ifdef AT_DEVICE_MAPPING
    u64 mapping = read64(device + AT_DEVICE_MAPPING);
#else
    u64 mapping = read64(read64(device + AT_DEVICE_INODE) + AT_INODE_MAPPING);
#endif
    u64 first = read64(cached_folio(mapping, position >> PAGE_BITS) + AT_PAGE_PRIVATE);
    u64 offset = (block - read64(first + AT_BUFFER_BLOCK)) << bits;
    return header && offset >> PAGE_BITS == 0 ? read64(first + AT_BUFFER_DATA) + offset : 0;
}

/*
 * XFS keeps a short link in the inode's data fork. Searching backward from the inode, the fork
 * begins at the second word that equals the link's size.
 */
INLINE u64 xfs_link_text(u64 inode)
{
    u64 size = read64(inode + AT_INODE_SIZE);
    u64 fork = private_word(private_word(inode, size), size);
    return fork ? read64(fork + XFS_FORK_DATA) : 0;
}

/* The address of a link's text, or 0 if it is unknown, as it is for a text in the page cache. */
INLINE u64 link_text(u64 inode)
{
    u64 text = read64(inode + AT_INODE_LINK);
    if (text)
        return text;
    u64 magic = filesystem_magic(inode);
    if (magic == EXT4_MAGIC)
        return ext4_link_text(inode);
    return magic == XFS_MAGIC ? xfs_link_text(inode) : 0;
}

/*
 * All that depends on the kernel's own structures. There are no kernel headers: each AT_* offset is
 * read from BTF at start (ebph/kernel/offsets.py). Addresses are plain integers, so that bcc's
 * rewriter leaves every read alone.
 */
#pragma once
#include "ebph.h"

#define INLINE static inline __attribute__((always_inline, unused))
#define UNUSED __attribute__((unused))
#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)
#define ONCE(x) (*(volatile typeof(x) *)&(x))
#define ADD(variable, amount) ((void)__sync_fetch_and_add(&(variable), amount))
/* Keeps the compiler from moving a bounds check away from the register that the verifier tracks. */
#define OPAQUE(x) asm volatile("" : "+r"(x))

/* See relink() in ebph/kernel/bytecode.py. */
#define OPTION(option)                                                                             \
    ({                                                                                             \
        u64 value;                                                                                 \
        asm volatile("%0 = %1 ll" : "=r"(value) : "i"((u64)OPTION_MARK << 32 | option));           \
        value;                                                                                     \
    })

/* What a program on a call returns. On a perf event, 0 would hide the call from other tools. */
#define PASS_ON 1

#define SECOND 1000000000ULL

#define EPERM 1
#define EINTR 4
#define ENOSYS 38
#define EEXIST 17
#define ERESTARTSYS 512
#define ERESTARTNOINTR 513
#define ERESTARTNOHAND 514
#define ERESTART_RESTARTBLOCK 516
#define SIGKILL 9
#define SIGCHLD 17
#define SIGCONT 18
#define SIGSTOP 19
#define SIGTTOU 22
#define SIG_IGN 1
#define SEND_SIG_PRIV 1
#define CLD_STOPPED 5
#define JOBCTL_STOP_PENDING 0x20000
#define TS_COMPAT 0x2
#define FMODE_EXEC 0x20
#define PF_IO_WORKER 0x10
#define PF_KTHREAD 0x200000
#define X32_SYSCALL_BIT 0x40000000
#define OVERLAYFS_MAGIC 0x794c7630
#define BTRFS_MAGIC 0x9123683e
#define BTRFS_SUBVOLUME_INODE 256

#define SYSCALL_INSTRUCTION 0x050fULL
#define MOV_TO_RAX 0xc0c7ULL /* after its prefix, and before its four-byte operand */

#define TASK_WORKS_SEARCHED 512

/*
 * Adds atomically, and returns the value from before. bcc compiles for the first BPF instruction
 * set, where LLVM 20 and later refuse the builtin, though they assemble the instruction.
 */
INLINE u64 fetch_add(u64 *word, u64 amount)
{
#if __clang_major__ >= 20
    asm volatile("%0 = atomic_fetch_add((u64 *)(%1 + 0), %0)"
                 : "+r"(amount)
                 : "r"(word)
                 : "memory");
    return amount;
#else
    return __sync_fetch_and_add(word, amount);
#endif
}

INLINE u64 read64(u64 address)
{
    u64 value;
    bpf_probe_read_kernel(&value, sizeof(value), (void *)address); /* zero on failure */
    return value;
}

INLINE u32 read32(u64 address)
{
    u32 value;
    bpf_probe_read_kernel(&value, sizeof(value), (void *)address);
    return value;
}

INLINE u64 read_user64(u64 address)
{
    u64 value;
    bpf_probe_read_user(&value, sizeof(value), (void *)address);
    return value;
}

INLINE u32 read_user32(u64 address)
{
    u32 value;
    bpf_probe_read_user(&value, sizeof(value), (void *)address);
    return value;
}

/* For the pointers that the verifier knows the type of: a plain load, without a helper call. */
#define DIRECT(type, pointer, offset) (*(type *)((char *)(pointer) + (offset)))

INLINE u32 current_pid(void)
{
    return bpf_get_current_pid_tgid() >> 32;
}

INLINE u32 current_tid(void)
{
    return bpf_get_current_pid_tgid();
}

/* The registers of the call that a program on sys_exit was run for. */
INLINE void *call_registers(void *ctx, void *task)
{
    if (OPTION(OPTION_PERF_EVENT))
        return (void *)bpf_task_pt_regs(task);
    return (void *)DIRECT(u64, ctx, 0); /* bcc would rewrite each read through args[0] */
}

/* How many times a task is pinned to its CPU. Each preemptible program that it is in adds one. */
INLINE u64 pins(void *task)
{
    return DIRECT(u16, task, AT_TASK_MIGRATION_DISABLED);
}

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

INLINE bool backs(u64 dentry, u64 overlay_inode)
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
        if (!backs(candidate, inode))
            candidate = read64(read64(private + 8) + 16);
    }
    return backs(candidate, inode) ? candidate : dentry;
}

/*
 * The script behind an exec, or 0. By sched_process_exec the kernel has swapped it for its
 * interpreter and dropped it, but a dropped file waits in the task's work list until the call
 * returns. The script was dropped first, so it is the last in that list.
 */
INLINE u64 dropped_script(u64 task)
{
    u64 work = read64(task + AT_TASK_WORKS);
#pragma nounroll
    for (int i = 0; i < TASK_WORKS_SEARCHED; i++) {
        u64 next = read64(work);
        if (!next)
            break;
        work = next;
    }
    u64 file = work - AT_FILE_WORK;
    u64 inode = read64(file + AT_FILE_INODE);
    if (read64(work) || !inode || inode != inode_of(read64(file + AT_FILE_DENTRY)))
        return 0;
    return read32(file + AT_FILE_FLAGS) & FMODE_EXEC ? file : 0;
}

INLINE u64 file_of_descriptor(u64 fd)
{
    u64 table = read64(read64(bpf_get_current_task() + AT_TASK_FILES) + AT_FILES_TABLE);
    if (fd >= read32(table + AT_FDTABLE_SIZE))
        return 0;
    return read64(read64(table + AT_FDTABLE_FILES) + fd * sizeof(u64));
}

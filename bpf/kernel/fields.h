/*
 * Reading the kernel's own structures. There are no kernel headers: each AT_* offset is read from
 * BTF at start (ebph/kernel/loader/offsets.py). Addresses are plain integers, so that bcc does not
 * rewrite the reads.
 */
#pragma once
#include "compiler.h"

#define SECOND 1000000000ULL

#define EPERM 1
#define EINTR 4
#define EACCES 13
#define ETXTBSY 26
#define EROFS 30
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
#define PROT_EXEC 0x4
#define MAP_ANONYMOUS 0x20
#define PF_IO_WORKER 0x10
#define PF_KTHREAD 0x200000

/*
 * read64() and read32() read any address of the kernel's, and give 0 if it is not mapped. Where the
 * kernel has bpf_rdonly_cast(), which the verifier turns into a move, that takes no helper call.
 * The loads are in assembly so that the compiler cannot merge one with a load from a map.
 */
#ifdef CAST_FUNCTION
static void *(*const cast_to)(u64, u32) = (void *)(KERNEL_FUNCTION_MARK | CAST_FUNCTION);

INLINE u64 read64(u64 address)
{
    u64 value;
    asm volatile("%0 = *(u64 *)(%1 + 0)" : "=r"(value) : "r"(cast_to(address, CAST_TYPE)));
    return value;
}

INLINE u32 read32(u64 address)
{
    u64 value;
    asm volatile("%0 = *(u32 *)(%1 + 0)" : "=r"(value) : "r"(cast_to(address, CAST_TYPE)));
    return value;
}
#else
INLINE u64 read64(u64 address)
{
    u64 value;
    bpf_probe_read_kernel(&value, sizeof(value), (void *)address);
    return value;
}

INLINE u32 read32(u64 address)
{
    u32 value;
    bpf_probe_read_kernel(&value, sizeof(value), (void *)address);
    return value;
}
#endif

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

/* Reads a text, and returns its size with the NUL. Older kernels give 0 for an empty one. */
INLINE s64 read_user_text(char *to, u32 room, u64 address)
{
    s64 size = bpf_probe_read_user_str(to, room, (void *)address);
    return size ? size : 1;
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

/*
 * How many times a task is pinned to its CPU. Each preemptible program that it is running adds one.
 */
INLINE u64 pins(void *task)
{
    return DIRECT(u16, task, AT_TASK_MIGRATION_DISABLED);
}

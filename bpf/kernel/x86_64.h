/* The code that is specific to x86-64: its registers, memory ordering and i386 mode. */
#pragma once
#include "fields.h"

#define TS_COMPAT 0x2
#define X32_SYSCALL_BIT 0x40000000
#define SYSCALL_INSTRUCTION 0x050fULL
#define MOV_TO_RAX 0xc0c7ULL       /* after its prefix, and before its four-byte operand */
#define VSYSCALL_RETURN 0xc3595a5d /* pop %ebp; pop %edx; pop %ecx; ret */

#define CODES_FOLLOW_NUMBERS true /* a native call's code is its number plus one */

/* The kernel puts at least this much between the interrupted code's stack and the handler's. */
#define SIGNAL_FRAME_BYTES 768

/*
 * A memory barrier, except that a store before it may still pass a load after it. The processor
 * keeps that order by itself, so only the compiler needs to be told.
 */
INLINE void keep_order(void)
{
    asm volatile("" : : : "memory");
}

/* Nonzero if the task's call is a 32-bit one. */
INLINE u32 is_compat(void *task)
{
    return DIRECT(u32, task, AT_TASK_STATUS) & TS_COMPAT;
}

/* Whether on_sys_exit() was run for the start of a kernel thread. */
INLINE bool is_kernel_thread_start(UNUSED void *regs)
{
    return false;
}

INLINE u64 call_number(void *regs)
{
    return DIRECT(u64, regs, AT_REGS_ORIG_AX);
}

/* What a system call or a probed function returned. */
INLINE s64 return_value(void *regs)
{
    return DIRECT(s64, regs, AT_REGS_AX);
}

/* Whether a task's call has yet to return. */
INLINE bool is_within_call(void *regs)
{
    return return_value(regs) == -ENOSYS;
}

INLINE u64 stack_pointer(void *regs)
{
    return DIRECT(u64, regs, AT_REGS_SP);
}

INLINE u64 instruction_pointer(void *regs)
{
    return DIRECT(u64, regs, AT_REGS_IP);
}

/*
 * The code that made a call. An i386 program may call through the vDSO, which pushes three words.
 */
INLINE u64 call_site(void *regs, bool i386)
{
    u64 address = instruction_pointer(regs);
    if (i386 && read_user32(address) == VSYSCALL_RETURN)
        return read_user32(stack_pointer(regs) + 3 * sizeof(u32));
    return address;
}

/* The first three arguments of a function that has a uprobe. */
#define FUNCTION_ARGUMENT_1(regs) DIRECT(u64, regs, AT_REGS_DI)
#define FUNCTION_ARGUMENT_2(regs) DIRECT(u64, regs, AT_REGS_SI)
#define FUNCTION_ARGUMENT_3(regs) DIRECT(u64, regs, AT_REGS_DX)

/* Some arguments of a native system call. */
#define SECOND_ARGUMENT(regs) DIRECT(u64, regs, AT_REGS_SI)
#define THIRD_ARGUMENT(regs) DIRECT(u64, regs, AT_REGS_DX)
#define FOURTH_ARGUMENT(regs) DIRECT(u64, regs, AT_REGS_R10)
#define FIFTH_ARGUMENT(regs) DIRECT(u64, regs, AT_REGS_R8)
#define SIXTH_ARGUMENT(regs) DIRECT(u64, regs, AT_REGS_R9)

/* The six arguments of a call. */
INLINE void read_argument_registers(u64 *values, void *regs, bool i386, u64 mask)
{
    u64 di = DIRECT(u64, regs, AT_REGS_DI), si = DIRECT(u64, regs, AT_REGS_SI);
    u64 bx = DIRECT(u64, regs, AT_REGS_BX), cx = DIRECT(u64, regs, AT_REGS_CX);
    u64 r10 = DIRECT(u64, regs, AT_REGS_R10), r8 = DIRECT(u64, regs, AT_REGS_R8);
    u64 r9 = DIRECT(u64, regs, AT_REGS_R9), bp = DIRECT(u64, regs, AT_REGS_BP);
    values[0] = (i386 ? bx : di) & mask;
    values[1] = (i386 ? cx : si) & mask;
    values[2] = DIRECT(u64, regs, AT_REGS_DX) & mask;
    values[3] = (i386 ? si : r10) & mask;
    values[4] = (i386 ? di : r8) & mask;
    values[5] = (i386 ? bp : r9) & mask;
}

/* The first argument of a system call, where that is an int. */
INLINE s32 first_int_argument(void *regs, bool i386)
{
    u32 by_bx = DIRECT(u64, regs, AT_REGS_BX), by_di = DIRECT(u64, regs, AT_REGS_DI);
    return i386 ? by_bx : by_di;
}

/* ebpH's code for a call whose number is NATIVE_CALLS or more. */
INLINE u64 code_beyond_tables(u32 number, bool i386)
{
    return !i386 && number >> 30 == X32_SYSCALL_BIT >> 30 ? CODE_X32 : CODE_UNKNOWN;
}

/*
 * For a uprobe, the kernel maps a trampoline into the process that makes a real system call: from
 * Linux 6.11 for a uretprobe, and from 6.18 for a uprobe on a nop. That call returns with the
 * number -1, like a sigreturn, so it is recognised by the code before its return address: `mov
 * $NUMBER, %rax; syscall`.
 */
INLINE bool returns_to_trampoline(void *regs)
{
    u64 code = read_user64(DIRECT(u64, regs, AT_REGS_IP) - sizeof(u64));
    u32 number = code >> 16;
    return (u16)code == MOV_TO_RAX && code >> 48 == SYSCALL_INSTRUCTION &&
           (number + 1 == CODE_URETPROBE || number + 1 == CODE_UPROBE);
}

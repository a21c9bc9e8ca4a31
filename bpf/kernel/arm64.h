/* The code that is specific to arm64: its registers, memory ordering and 32-bit mode. */
#pragma once
#include "fields.h"

#define TIF_32BIT 0x400000
#define PSTATE_32_BITS 0x10
#define PSTATE_LEVEL 0xf /* 0 in user space */
#define COMPAT_STACK_REGISTER 13
#define COMPAT_CACHEFLUSH 0xf0002
#define COMPAT_SET_TLS 0xf0005
#define MAX_ERRNO 4095

#define CODES_FOLLOW_NUMBERS false

/* The kernel puts at least this much between the interrupted code's stack and the handler's. */
#define SIGNAL_FRAME_BYTES 744

#define REGISTER(regs, number) DIRECT(u64, regs, AT_REGS_X0 + (number) * sizeof(u64))

/*
 * A memory barrier, except that a store before it may still pass a load after it. BPF has no
 * barrier instruction, but the JIT emits a full one for an atomic operation whose result is used.
 */
INLINE void keep_order(void)
{
    u64 word = 0;
    u64 old = fetch_add(&word, 1);
    asm volatile("" : : "r"(old), "r"(&word) : "memory");
}

/* Nonzero if the task's call is a 32-bit one, which all of a 32-bit program's are. */
INLINE u32 is_compat(void *task)
{
    return DIRECT(u64, task, AT_TASK_THREAD_FLAGS) & TIF_32BIT;
}

INLINE bool has_32_bits(void *regs)
{
    return DIRECT(u64, regs, AT_REGS_PSTATE) & PSTATE_32_BITS;
}

/* Whether on_sys_exit() was run for the start of a kernel thread. */
INLINE bool is_kernel_thread_start(void *regs)
{
    return DIRECT(u64, regs, AT_REGS_PSTATE) & PSTATE_LEVEL && !has_32_bits(regs);
}

INLINE u64 call_number(void *regs)
{
    return (s64)DIRECT(s32, regs, AT_REGS_NUMBER);
}

/* The result of a system call or a probed function. A 32-bit error code is sign-extended. */
INLINE s64 return_value(void *regs)
{
    u64 value = REGISTER(regs, 0);
    return has_32_bits(regs) && (u32)value >= (u32)-MAX_ERRNO ? (s32)value : (s64)value;
}

/* Whether a task's call has yet to return. If interrupted in user space it has no number. */
INLINE bool is_within_call(void *regs)
{
    return (s64)call_number(regs) >= 0 && REGISTER(regs, 0) == DIRECT(u64, regs, AT_REGS_FIRST);
}

INLINE u64 stack_pointer(void *regs)
{
    u64 compat = (u32)REGISTER(regs, COMPAT_STACK_REGISTER), native = DIRECT(u64, regs, AT_REGS_SP);
    OPAQUE(compat); /* or the compiler merges both reads, in a form that the verifier refuses */
    return has_32_bits(regs) ? compat : native;
}

INLINE u64 instruction_pointer(void *regs)
{
    return DIRECT(u64, regs, AT_REGS_PC);
}

/* The code that made a call. */
INLINE u64 call_site(void *regs, UNUSED bool compat)
{
    return instruction_pointer(regs);
}

/* The first three arguments of a function that has a uprobe. */
#define FUNCTION_ARGUMENT_1(regs) REGISTER(regs, 0)
#define FUNCTION_ARGUMENT_2(regs) REGISTER(regs, 1)
#define FUNCTION_ARGUMENT_3(regs) REGISTER(regs, 2)

/* Some arguments of a native system call. */
#define SECOND_ARGUMENT(regs) REGISTER(regs, 1)
#define THIRD_ARGUMENT(regs) REGISTER(regs, 2)
#define FOURTH_ARGUMENT(regs) REGISTER(regs, 3)
#define FIFTH_ARGUMENT(regs) REGISTER(regs, 4)
#define SIXTH_ARGUMENT(regs) REGISTER(regs, 5)

/* The six arguments of a call. The result overwrites the first, so that is read from its copy. */
INLINE void read_argument_registers(u64 *values, void *regs, UNUSED bool compat, u64 mask)
{
    values[0] = DIRECT(u64, regs, AT_REGS_FIRST) & mask;
#pragma unroll
    for (int i = 1; i < 6; i++)
        values[i] = REGISTER(regs, i) & mask;
}

/* The first argument of a system call, where that is an int. */
INLINE s32 first_int_argument(void *regs, UNUSED bool compat)
{
    return DIRECT(u64, regs, AT_REGS_FIRST);
}

/* ebpH's code for a call whose number is NATIVE_CALLS or more. */
INLINE u64 code_beyond_tables(u32 number, bool compat)
{
    if (compat && number == COMPAT_CACHEFLUSH)
        return CODE_CACHEFLUSH;
    return compat && number == COMPAT_SET_TLS ? CODE_SET_TLS : CODE_UNKNOWN;
}

/* A uprobe is a breakpoint here, and makes no call. */
INLINE bool returns_to_trampoline(UNUSED void *regs)
{
    return false;
}

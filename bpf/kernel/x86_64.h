/* All that is particular to x86-64: its registers, its call numbers, and its i386 compat mode. */
#pragma once
#include "fields.h"

#define TS_COMPAT 0x2
#define X32_SYSCALL_BIT 0x40000000
#define SYSCALL_INSTRUCTION 0x050fULL
#define MOV_TO_RAX 0xc0c7ULL       /* after its prefix, and before its four-byte operand */
#define VSYSCALL_RETURN 0xc3595a5d /* pop %ebp; pop %edx; pop %ecx; ret */

/* The kernel puts at least this much between the interrupted code's stack and the handler's. */
#define SIGNAL_FRAME_BYTES 768

BPF_ARRAY(i386_codes, u16, NATIVE_CALLS);

/* Nonzero if the task's call is a 32-bit one. */
INLINE u32 is_compat(void *task)
{
    return DIRECT(u32, task, AT_TASK_STATUS) & TS_COMPAT;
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

INLINE u64 stack_pointer(void *regs)
{
    return DIRECT(u64, regs, AT_REGS_SP);
}

INLINE u64 instruction_pointer(void *regs)
{
    return DIRECT(u64, regs, AT_REGS_IP);
}

/* The code that made a call. An i386 program may call through the vDSO, which pushes three words.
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

/* The six argument registers, and a mask for the pointers of the caller's mode. */
struct arguments {
    u64 values[7];
    u64 pointer_mask;
};

INLINE void read_arguments(struct arguments *arguments, void *regs, bool i386)
{
    u64 mask = arguments->pointer_mask = i386 ? 0xffffffff : ~0ULL;
    u64 di = DIRECT(u64, regs, AT_REGS_DI), si = DIRECT(u64, regs, AT_REGS_SI);
    u64 bx = DIRECT(u64, regs, AT_REGS_BX), cx = DIRECT(u64, regs, AT_REGS_CX);
    u64 r10 = DIRECT(u64, regs, AT_REGS_R10), r8 = DIRECT(u64, regs, AT_REGS_R8);
    u64 r9 = DIRECT(u64, regs, AT_REGS_R9), bp = DIRECT(u64, regs, AT_REGS_BP);
    arguments->values[0] = (i386 ? bx : di) & mask;
    arguments->values[1] = (i386 ? cx : si) & mask;
    arguments->values[2] = DIRECT(u64, regs, AT_REGS_DX) & mask;
    arguments->values[3] = (i386 ? si : r10) & mask;
    arguments->values[4] = (i386 ? di : r8) & mask;
    arguments->values[5] = (i386 ? bp : r9) & mask;
}

/* For i386's oldest mmap, whose arguments are in memory, behind the first. */
INLINE void read_packed_arguments(struct arguments *arguments)
{
    u64 words = arguments->values[0];
#pragma unroll
    for (u32 i = 0; i < 6; i++)
        arguments->values[i] = read_user32(words + i * sizeof(u32));
}

/* The first argument of a system call, where that is an int. */
INLINE s32 first_int_argument(void *regs, bool i386)
{
    u32 by_bx = DIRECT(u64, regs, AT_REGS_BX), by_di = DIRECT(u64, regs, AT_REGS_DI);
    return i386 ? by_bx : by_di;
}

/* ebpH's code for a call with the kernel's `number`. */
INLINE u64 code_of(u32 number, bool i386)
{
    if (number >= NATIVE_CALLS)
        return !i386 && number >> 30 == X32_SYSCALL_BIT >> 30 ? CODE_X32 : CODE_UNKNOWN;
    if (!i386)
        return number + 1;
    u16 *code = i386_codes.lookup(&number);
    return code ? *code : CODE_UNKNOWN;
}

/* Whether a number is that of a sigreturn in either mode. */
INLINE bool may_be_sigreturn(u32 number)
{
    return number == NR_RT_SIGRETURN || number == NR_I386_RT_SIGRETURN ||
           number == NR_I386_SIGRETURN;
}

INLINE bool is_trampoline_code(u64 call)
{
    return call == CODE_URETPROBE || call == CODE_UPROBE;
}

/*
 * For a uprobe, the kernel maps code into the process that makes a real call: from Linux 6.11 for a
 * uretprobe, and from 6.18 for a uprobe on a nop. It returns with the number -1, like a sigreturn,
 * so what tells is the code before its return address: `mov $NUMBER, %rax; syscall`.
 */
INLINE bool returns_to_trampoline(void *regs)
{
    u64 code = read_user64(DIRECT(u64, regs, AT_REGS_IP) - sizeof(u64));
    u32 number = code >> 16;
    return (u16)code == MOV_TO_RAX && code >> 48 == SYSCALL_INSTRUCTION &&
           is_trampoline_code(code_of(number, false));
}

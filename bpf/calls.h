/* From the kernel's numbers and results to ebpH's calls. */
#pragma once
#include "kernel.h"

BPF_ARRAY(i386_codes, u16, NATIVE_CALLS);

INLINE bool will_restart(s64 result)
{
    return result == -ERESTARTSYS || result == -ERESTARTNOINTR || result == -ERESTARTNOHAND ||
           result == -ERESTART_RESTARTBLOCK;
}

INLINE u64 code_of(u32 number, bool i386)
{
    if (number >= NATIVE_CALLS)
        return !i386 && number >> 30 == X32_SYSCALL_BIT >> 30 ? CODE_X32 : CODE_UNKNOWN;
    if (!i386)
        return number + 1;
    u16 *code = i386_codes.lookup(&number);
    return code ? *code : CODE_UNKNOWN;
}

/* The code of the call that a task is in, or was last in. */
INLINE u64 call_of_task(void *task)
{
    bool i386 = DIRECT(u32, task, AT_TASK_STATUS) & TS_COMPAT;
    return code_of(DIRECT(u64, bpf_task_pt_regs(task), AT_REGS_ORIG_AX), i386);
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

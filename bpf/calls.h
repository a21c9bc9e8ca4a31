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

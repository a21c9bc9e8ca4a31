/* The system call that a task is in, on any architecture. */
#pragma once
#include "fields.h"

/*
 * Both files define the same names. inline_includes() pastes a file only where it is first
 * included, even within an #ifdef, so whatever these two include must be included above.
 */
#ifdef IS_ARM64
#include "arm64.h"
#else
#include "x86_64.h"
#endif

/*
 * The return value for programs on calls. On a perf event, 0 would hide the call from other tools.
 * On fexit, the verifier allows only 0.
 */
#define PASS_ON ((int)OPTION(OPTION_PERF_EVENT))

BPF_ARRAY(call_codes, u16, 2 * NATIVE_CALLS); /* by number: in 64 bits, and then in 32 */

/* The six argument registers, and a mask for the pointers of the caller's mode. */
struct arguments {
    u64 values[7];
    u64 pointer_mask;
};

/* ebpH's code for a call with the kernel's `number`. */
INLINE u64 code_of(u32 number, bool compat)
{
    if (number >= NATIVE_CALLS)
        return code_beyond_tables(number, compat);
    if (CODES_FOLLOW_NUMBERS && !compat)
        return number + 1;
    u32 index = compat ? NATIVE_CALLS + number : number;
    u16 *code = call_codes.lookup(&index);
    return code ? *code : CODE_UNKNOWN;
}

/* code_of() for the fast path, which has only native numbers below NATIVE_CALLS. */
INLINE u64 native_code(u64 number)
{
    return CODES_FOLLOW_NUMBERS ? number + 1 : code_of(number, false);
}

/* Whether a number is that of a sigreturn in either mode. */
INLINE bool may_be_sigreturn(u32 number)
{
    return number == NR_RT_SIGRETURN || number == NR_COMPAT_RT_SIGRETURN ||
           number == NR_COMPAT_SIGRETURN;
}

INLINE bool is_trampoline_code(u64 call)
{
    return call == CODE_URETPROBE || call == CODE_UPROBE;
}

INLINE void read_arguments(struct arguments *arguments, void *regs, bool compat)
{
    arguments->pointer_mask = compat ? 0xffffffff : ~0ULL;
    read_argument_registers(arguments->values, regs, compat, compat ? 0xffffffff : ~0ULL);
}

/*
 * Reads the arguments of socketcall or the oldest mmap, from the array that the first one points
 * to.
 */
INLINE void read_packed_arguments(struct arguments *arguments)
{
    u64 words = arguments->values[0];
#pragma unroll
    for (u32 i = 0; i < 6; i++)
        arguments->values[i] = read_user32(words + i * sizeof(u32));
}

/* The registers of the call that a program on sys_exit was run for. */
INLINE void *call_registers(void *ctx, void *task)
{
    if (!TRACES_BIRTHS || OPTION(OPTION_PERF_EVENT))
        return (void *)bpf_task_pt_regs(task);
    return (void *)DIRECT(u64, ctx, 0); /* bcc would rewrite each read through args[0] */
}

/* The result of the current call. On fexit, it is not in the registers yet. */
INLINE s64 call_result(void *ctx, void *regs)
{
    if (!OPTION(OPTION_FEXIT))
        return return_value(regs);
    s64 result = DIRECT(s64, ctx, 8);
    OPAQUE(result); /* or the compiler merges both reads, in a form that the verifier refuses */
    return result;
}

INLINE bool will_restart(s64 result)
{
    return result == -ERESTARTSYS || result == -ERESTARTNOINTR || result == -ERESTARTNOHAND ||
           result == -ERESTART_RESTARTBLOCK;
}

/* The code of the call that a task is in, or was last in. */
INLINE u64 call_of_task(void *task)
{
    return code_of(call_number((void *)bpf_task_pt_regs(task)), is_compat(task));
}

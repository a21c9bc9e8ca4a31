/* The system call that a task is in, on any architecture. */
#pragma once
#include "x86_64.h"

/*
 * What a program on a call returns. On a perf event, 0 would hide the call from other tools. On
 * fexit, the verifier allows nothing else.
 */
#define PASS_ON ((int)OPTION(OPTION_PERF_EVENT))

/* The registers of the call that a program on sys_exit was run for. */
INLINE void *call_registers(void *ctx, void *task)
{
    if (OPTION(OPTION_PERF_EVENT))
        return (void *)bpf_task_pt_regs(task);
    return (void *)DIRECT(u64, ctx, 0); /* bcc would rewrite each read through args[0] */
}

/* What that call returns. When its function returns, the registers do not have that yet. */
INLINE s64 call_result(void *ctx, void *regs)
{
    if (!OPTION(OPTION_FEXIT))
        return return_value(regs);
    s64 result = DIRECT(s64, ctx, 8);
    OPAQUE(result); /* or both reads become one, by a moved `ctx`, which the verifier refuses */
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

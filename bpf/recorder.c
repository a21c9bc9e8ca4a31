/* on_sys_exit() passes here only the threads that may be recorded. */
#include "recorder.h"

/* A weight in the upper half, 0 if the call is left out; and four bits for each argument. */
BPF_ARRAY(signatures, u64, CALL_CODES);
BPF_PERCPU_ARRAY(argument_scratch, struct arguments, 1);

/* sys_exit(struct pt_regs *regs, long ret), by a tail call */
int on_record(void *ctx)
{
    struct env env;
    u32 zero = 0;
    void *task = bpf_get_current_task_btf(), *regs = call_registers(ctx, task);
    struct thread *thread = find_thread(current_tid());
    struct arguments *arguments = argument_scratch.lookup(&zero);
    if (!thread || !arguments || !open_env(&env, ctx))
        return PASS_ON;
    bool i386 = DIRECT(u32, task, AT_TASK_STATUS) & TS_COMPAT;
    u32 flags = thread->last_flags, number = DIRECT(u64, regs, AT_REGS_ORIG_AX);
    u32 call = thread->counted ? thread->counted : code_of(number, i386);
    if (!thread->counted && number == ~0U) /* the end of a handler, or a trampoline's call */
        return PASS_ON;
    u64 *signature = signatures.lookup(&call);
    if (!signature)
        return PASS_ON;
    read_arguments(arguments, regs, i386);
    u64 head = call | (thread->counted ? 0 : RECORD_UNCOUNTED);
    head |=
        (flags & THREAD_EXECED ? RECORD_EXECED : 0) | (flags & THREAD_SCRIPT ? RECORD_SCRIPT : 0);
    head |= flags & THREAD_NEWBORN ? RECORD_NEWBORN : 0;
    record(&env, thread, ONCE(head), DIRECT(s64, regs, AT_REGS_AX), *signature, arguments);
    return PASS_ON;
}

/*
 * With `hooks = "accesses"` nothing is attached to sys_exit, so most calls cost nothing. Instead
 * this program is attached to the return (fexit) of the kernel function of each call that can be an
 * access. The call passes the stages for accesses and recording, but not those of rules.c.
 */
#include "common.h"
#include "../access/routine.h"
#include "../record/recordings.h"
#include "../stages/chain.h"

/* long sys_NAME(struct pt_regs *regs), which lays out `ctx` as sys_exit does. */
int on_access_call(void *ctx)
{
    void *task = bpf_get_current_task_btf(), *regs = call_registers(ctx, task);
    struct env env;
    struct thread *thread = watched_thread(&env, ctx, task);
    if (!thread || !env.control->scope.monitoring)
        return PASS_ON;
    u64 call = code_of(call_number(regs), is_compat(task)), entry = access_call(call);
    bool is_plain = !is_compat(task) && !thread->access.due && !thread->access.peer[0] &&
                    !may_be_recorded(&env, thread);
    if (is_plain &&
        (!entry || is_routine(entry, thread->hot.origin, task, regs, call_result(ctx, regs))))
        return PASS_ON;
    if (!begin_stages(&env))
        return PASS_ON;
    thread->call.flags = thread->flags;
    thread->call.code = call;
    thread->flags = 0;
    return go_to_stage(ctx, STAGE_ACCESS);
}

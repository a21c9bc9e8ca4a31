/*
 * Detecting calls that the kernel did not show us. Newer kernels can preempt a tracepoint's
 * program, and skip it for every other task on that CPU until it resumes. A program on a perf event
 * is not preempted, but is skipped in the same way while a preempted task is inside a map
 * operation.
 *
 * The kernel does not say whose call it skipped. But a task that blocks a hook in this way is
 * always pinned to its CPU, and the set of such tasks changes only at a context switch. So within
 * one time slice, a program either always runs or never does. If a slice began with a blocking task
 * waiting, and no run was seen, the thread may have a gap, and its next call starts from an empty
 * window.
 */
#include "../core/thread_cache.h"
#include "../kernel/calls.h"

BPF_PERCPU_ARRAY(blocking_tasks, u64, 1); /* how many are waiting */

/*
 * Whether a task that waits for its CPU may cause calls to be skipped there. Only a map operation
 * does that to a perf event, and it pins the task: within bpf(2), or within a program's own pin.
 */
INLINE bool may_block_hooks(void *task, u64 pins)
{
    if (!OPTION(OPTION_PERF_EVENT) || pins != 1)
        return pins;
    return call_of_task(task) == CODE_BPF;
}

/* sched_switch(bool preempt, struct task_struct *prev, struct task_struct *next, unsigned state) */
int on_switch(void *ctx)
{
    u32 zero = 0;
    void *prev = (void *)DIRECT(u64, ctx, 8), *next = (void *)DIRECT(u64, ctx, 16);
    u32 prev_tid = DIRECT(u32, prev, AT_TASK_PID), next_tid = DIRECT(u32, next, AT_TASK_PID);
    u64 *waiting = blocking_tasks.lookup(&zero);
    if (!waiting)
        return 0;

    struct thread *thread = *waiting ? find_thread(prev_tid) : NULL;
    if (thread && (thread->gaps.at_risk || thread->gaps.resumed)) {
        thread->gaps.at_risk = thread->gaps.resumed = false;
        thread->gaps.suspected = true;
        exhaust_cached_budget(prev_tid);
    }
    /* A task that began to wait before this was attached is not in the count. */
    if (*waiting && may_block_hooks(next, pins(next)))
        *waiting -= 1;
    *waiting += may_block_hooks(prev, pins(prev) - 1); /* this program holds one of the pins */
    if (!next_tid) /* no task waits for an idle CPU, so reset a wrong count */
        *waiting = 0;
    thread = *waiting ? find_thread(next_tid) : NULL;
    if (thread) {
        thread->gaps.at_risk = true;
        thread->gaps.resumed = !OPTION(OPTION_PERF_EVENT) && pins(next);
        exhaust_cached_budget(next_tid);
    }
    return 0;
}

/*
 * Attached to sys_exit for a moment at start, to find out whether programs can be preempted. A
 * kernel that turns preemption off has no need to pin the task.
 */
int on_preemption_probe(void *ctx)
{
    struct env env;
    if (open_env(&env, ctx) && current_pid() == env.control->scope.daemon)
        env.control->preemption =
            pins(bpf_get_current_task_btf()) ? PREEMPTION_POSSIBLE : PREEMPTION_NEVER;
    return 0;
}

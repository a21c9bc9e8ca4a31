/* Calls that use a privilege, or try to. They are recognised from registers and the task alone. */
#pragma once
#include "objects.h"
#include "../kernel/calls.h"

#define PTRACE_ATTACH 16
#define PTRACE_SEIZE 0x4206
#define CLONE_NAMESPACES 0x7e020080

/* Whether a call of CALL_CLASS_PRIVILEGE used its privilege, or was refused it. */
INLINE bool uses_privilege(u64 call, u64 first_argument, s64 result)
{
    if (result < 0 && !is_refusal(result))
        return false;
    if (call == CODE_PTRACE)
        return first_argument == PTRACE_ATTACH || first_argument == PTRACE_SEIZE;
    return call != CODE_UNSHARE || first_argument & CLONE_NAMESPACES;
}

/* Whether the current thread is root now, and was not at the previous check. */
INLINE bool has_become_root(struct thread *thread)
{
    bool was_user = thread->access.is_user;
    thread->access.is_user = credential(AT_CRED_EUID) != 0;
    return was_user && !thread->access.is_user;
}

/* Whether a task that the current one has just made is in a namespace of its own. */
INLINE bool has_new_namespace(u64 child)
{
    u64 task = bpf_get_current_task();
    return read64(child + AT_TASK_NAMESPACES) != read64(task + AT_TASK_NAMESPACES) ||
           read64(read64(child + AT_TASK_CRED) + AT_CRED_USER_NS) !=
               read64(read64(task + AT_TASK_CRED) + AT_CRED_USER_NS);
}

/* Calls that use a privilege, or try to. They are recognised from registers and the task alone. */
#pragma once
#include "objects.h"
#include "../kernel/calls.h"
#include "../kernel/sockets.h"

#define PTRACE_TRACEME 0
#define PTRACE_ATTACH 16
#define PTRACE_SEIZE 0x4206
#define CLONE_NAMESPACES 0x7e020080
#define OPEN_TREE_CLONE 1
#define NO_PRIVILEGE 0xff

/* Whether a user other than root has been left with more than its own group, or any capability. */
INLINE bool has_kept_rights(u8 privilege)
{
    if (privilege == PRIVILEGE_CAPABILITIES)
        return read64(read64(bpf_get_current_task() + AT_TASK_CRED) + AT_CRED_CAPABILITIES);
    return credential(AT_CRED_EGID) != credential(AT_CRED_GID);
}

/* Whether a call of CALL_CLASS_PRIVILEGE used its privilege, or was refused it. */
INLINE bool uses_privilege(u64 call, u8 privilege, u64 *arguments, s64 result)
{
    if (result < 0 && !is_refusal(result))
        return false;
    if (call == CODE_PTRACE)
        return arguments[0] == PTRACE_TRACEME || arguments[0] == PTRACE_ATTACH ||
               arguments[0] == PTRACE_SEIZE;
    if (call == CODE_OPEN_TREE)
        return arguments[2] & OPEN_TREE_CLONE;
    if (privilege == PRIVILEGE_GROUP || privilege == PRIVILEGE_CAPABILITIES)
        return result < 0 || !credential(AT_CRED_EUID) || has_kept_rights(privilege);
    return call != CODE_UNSHARE || arguments[0] & CLONE_NAMESPACES;
}

/*
 * The privilege that a new socket stands for, or NO_PRIVILEGE. These sockets can reach a peer by
 * ways that show no address.
 */
INLINE u8 privilege_of_socket(u32 family, u32 type, u32 protocol)
{
    type &= SOCK_TYPE_MASK;
    if (family == AF_UNIX || family == AF_NETLINK)
        return NO_PRIVILEGE;
    if (family == AF_PACKET || family == AF_XDP)
        return PRIVILEGE_RAW_SOCKET;
    if (!is_internet(family))
        return family == AF_VSOCK ? PRIVILEGE_VSOCK : PRIVILEGE_RARE_SOCKET;
    if (type == SOCK_RAW || type == SOCK_PACKET)
        return PRIVILEGE_RAW_SOCKET;
    return protocol == PROTOCOL_SCTP || type == SOCK_SEQPACKET ? PRIVILEGE_SCTP : NO_PRIVILEGE;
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

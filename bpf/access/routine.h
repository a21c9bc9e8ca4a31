/* The fast path's check of a call that can be an access. */
#pragma once
#include "files.h"
#include "sockets.h"

/* Notes that the current process has accepted a connection, if `result` says so. */
INLINE void note_accept(s64 result)
{
    struct thread *leader = result < 0 ? NULL : find_thread(current_pid());
    if (leader && !leader->access.has_clients)
        leader->access.has_clients = true;
}

/* Whether a native call in `access_calls` has no new access to report. This is on the fast path. */
INLINE bool is_routine(u64 entry, u32 origin, void *task, void *regs, s64 result)
{
    struct open_file opened;
    switch ((u8)entry) {
    case CALL_CLASS_OPEN: {
        if (result < 0)
            return !is_refusal(result);
        read_open_file(&opened, file_in_use(task, result));
        u64 flags = flags_of_open(entry >> 8, SECOND_ARGUMENT(regs), THIRD_ARGUMENT(regs));
        return opened.dentry &&
               is_known_file(origin, kind_of_open(opened.mode, flags), &opened, flags);
    }
    case CALL_CLASS_MAP:
        return !maps_code(THIRD_ARGUMENT(regs), FOURTH_ARGUMENT(regs));
    case CALL_CLASS_NAME:
        return result < 0 && !is_refusal(result);
    case CALL_CLASS_SOCKET:
        return is_routine_socket_call(entry >> 8, origin, regs);
    case CALL_CLASS_ACCEPT:
        note_accept(result);
        return true;
    case CALL_CLASS_TRUNCATE:
        return result || SECOND_ARGUMENT(regs);
    default:
        return false;
    }
}

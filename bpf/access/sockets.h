/* Connecting and listening. */
#pragma once
#include "objects.h"

/* Whether a native call of CALL_CLASS_SOCKET is no access. This is on the straight path. */
INLINE bool is_routine_socket_call(UNUSED u64 detail, UNUSED void *task, UNUSED void *regs)
{
    return false;
}

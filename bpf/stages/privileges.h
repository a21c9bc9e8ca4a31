/* Reports the use of a privilege as an access. Both accesses.c and sockets.c use this. */
#pragma once
#include "chain.h"
#include "../access/objects.h"

INLINE enum stage take_privilege(struct seen_call *call, u8 privilege, bool refused)
{
    struct access_event *event =
        begin_access(&call->env, SCRATCH_CALL, call->thread, KIND_PRIVILEGE);
    struct origin *origin = event ? origin_at(event->origin) : NULL;
    if (!event || !origin ||
        (privilege == PRIVILEGE_ROOT && is_authenticating(call->thread, origin)))
        return STAGE_RESUME;
    set_privilege(event, privilege);
    event->facts.refused = refused;
    return STAGE_CHECK_CACHE;
}

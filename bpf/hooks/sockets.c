/* The programs that see a workload connect and listen. */
#include "accesses.h"
#include "../access/sockets.h"

/* Takes a call of CALL_CLASS_SOCKET. */
int on_socket(void *ctx)
{
    return go_to_stage(ctx, STAGE_RESUME);
}

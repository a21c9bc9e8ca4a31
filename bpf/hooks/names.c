/* The stages for a call that names a file and leaves no descriptor. */
#include "accesses.h"
#include "../access/names.h"

/* Takes a call of CALL_CLASS_NAME that did not just fail, or an open or exec that was refused. */
int on_name(void *ctx)
{
    return go_to_stage(ctx, STAGE_RESUME);
}

/*
 * The kernel side, as one unit for bcc. Upper-case names that no file here defines come from the
 * daemon at start: see ebph/kernel/program.py.
 *
 * A folder uses only those on the lines below its own:
 *
 *     hooks/                        the programs; only they join one feature to another
 *     identity/  respond/  record/  which profile a file has; holds and refusals; recordings
 *     report/                       events for the daemon
 *     detect/                       the rules, which return what happened
 *     core/                         the control struct, counters, blocks and threads
 *     kernel/                       the kernel's own structures, and the architecture
 *     ebph.h, shared/               what user space also reads
 */
#include "hooks/syscalls.c"
#include "hooks/loaders.c"
#include "hooks/stages.c"
#include "hooks/signals.c"
#include "hooks/processes.c"
#include "hooks/preemption.c"
#include "hooks/response.c"
#include "hooks/commands.c"

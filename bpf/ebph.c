/*
 * The kernel side, as one unit for bcc. Upper-case names that no file here defines come from the
 * daemon at start: see ebph/kernel/program.py.
 *
 * A folder uses only those on the lines below its own:
 *
 *     hooks/                        the programs that are attached to the kernel
 *     stages/                       the programs that those hand a call on to, by tail calls
 *     access/  identity/            what a workload accesses; which profile a file has
 *     respond/  record/             holds and refusals; recordings. Neither uses the line above.
 *     report/                       events for the daemon
 *     detect/                       the rules, which return what happened
 *     core/                         the control struct, counters, blocks and threads
 *     kernel/                       the kernel's own structures, and the architecture
 *     ebph.h, shared/               what user space also reads
 *
 * Only hooks/ and stages/ join one feature to another.
 */
#include "hooks/syscalls.c"
#include "hooks/access_calls.c"
#include "hooks/connections.c"
#include "hooks/rings.c"
#include "hooks/signals.c"
#include "hooks/processes.c"
#include "hooks/orders.c"
#include "hooks/preemption.c"
#include "hooks/response.c"
#include "hooks/commands.c"
#include "stages/accesses.c"
#include "stages/names.c"
#include "stages/sockets.c"
#include "stages/sightings.c"
#include "stages/loaders.c"
#include "stages/rules.c"
#include "stages/recording.c"

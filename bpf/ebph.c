/*
 * The kernel side, as one unit for bcc. Upper-case names that no file here defines come from the
 * daemon at start: see ebph/kernel/program.py.
 *
 * A folder uses only those on the lines below its own:
 *
 *     hooks/                        the programs; only they join one feature to another
 *     access/  identity/            what a workload accesses; which profile a file has
 *     respond/  record/             holds and refusals; recordings. Neither uses the line above.
 *     report/                       events for the daemon
 *     detect/                       the rules, which return what happened
 *     core/                         the control struct, counters, blocks and threads
 *     kernel/                       the kernel's own structures, and the architecture
 *     ebph.h, shared/               what user space also reads
 */
#include "hooks/syscalls.c"
#include "hooks/access_calls.c"
#include "hooks/accesses.c"
#include "hooks/names.c"
#include "hooks/sockets.c"
#include "hooks/rings.c"
#include "hooks/loaders.c"
#include "hooks/stages.c"
#include "hooks/signals.c"
#include "hooks/processes.c"
#include "hooks/preemption.c"
#include "hooks/response.c"
#include "hooks/commands.c"

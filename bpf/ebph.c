/*
 * The kernel side, as one unit for bcc. Upper-case names that no file here defines come from the
 * daemon at start: see ebph/kernel/program.py.
 */
#include "syscalls.c"
#include "judging.c"
#include "recorder.c"
#include "signals.c"
#include "processes.c"
#include "preemption.c"
#include "response.c"
#include "commands.c"

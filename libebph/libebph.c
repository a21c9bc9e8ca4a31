/*
 * Commands for the BPF programs. These functions do nothing by themselves. The daemon puts a uprobe
 * on ebph_submit(), whose program acts only for the daemon's own process and answers in a BPF map.
 */
#include <stdint.h>

#include "commands.h"

__attribute__((noinline)) void ebph_submit(uint64_t command, uint64_t subject, uint64_t detail)
{
    /* Keeps the call, and its arguments in their registers. */
    __asm__ volatile("nop" : : "r"(command), "r"(subject), "r"(detail) : "memory");
}

/* The daemon's side of keep_order() in bpf/kernel/. Python has no barrier of its own. */
void ebph_keep_order(void)
{
    __atomic_thread_fence(__ATOMIC_ACQ_REL);
}

#define COMMAND(function, command)                                                                 \
    void function(uint64_t subject, uint64_t detail)                                               \
    {                                                                                              \
        ebph_submit(command, subject, detail);                                                     \
    }

/* The subject is a profile's ref. */
COMMAND(ebph_normalize, COMMAND_NORMALIZE)
COMMAND(ebph_tolerize, COMMAND_TOLERIZE)
COMMAND(ebph_sensitize, COMMAND_SENSITIZE)
COMMAND(ebph_reset, COMMAND_RESET)
COMMAND(ebph_delete, COMMAND_DELETE)
COMMAND(ebph_lock, COMMAND_LOCK)
COMMAND(ebph_unlock, COMMAND_UNLOCK)
COMMAND(ebph_normalize_if_due, COMMAND_NORMALIZE_IF_DUE) /* turn normal if frozen and due */
COMMAND(ebph_restamp, COMMAND_RESTAMP)                   /* end its threads' budgets */
COMMAND(ebph_discard, COMMAND_DISCARD)                   /* delete, even if locked */
COMMAND(ebph_teach_pair, COMMAND_TEACH_PAIR) /* the detail is three u16: call, earlier, distance */
COMMAND(ebph_teach_trigram, COMMAND_TEACH_TRIGRAM) /* count it once; the detail is the slot */
COMMAND(ebph_unteach_pair, COMMAND_UNTEACH_PAIR)   /* as teach_pair, and a fourth u16: the set */
COMMAND(ebph_unteach_trigram, COMMAND_UNTEACH_TRIGRAM) /* the detail is two u32: slot, count */

/* The subject is a file descriptor of the daemon. */
COMMAND(ebph_identify, COMMAND_IDENTIFY)           /* answer with its identity and any profile */
COMMAND(ebph_enrol, COMMAND_ENROL)                 /* create its profile, unless it has one */
COMMAND(ebph_find_dentries, COMMAND_FIND_DENTRIES) /* find their table; the detail is a second fd */

/* The subject is a thread: (pid << 32) + tid. */
COMMAND(ebph_adopt, COMMAND_ADOPT)   /* the detail is the ref that it gets, if it has no profile */
COMMAND(ebph_place, COMMAND_PLACE)   /* the detail is its origin; see bpf/shared/access.h */
COMMAND(ebph_pause, COMMAND_PAUSE)   /* flush its counts and empty its window */
COMMAND(ebph_forget, COMMAND_FORGET) /* stop watching it */
COMMAND(ebph_clear_lfc, COMMAND_CLEAR_LFC)           /* clear its LFC */
COMMAND(ebph_add_to_session, COMMAND_ADD_TO_SESSION) /* to the operator's record session */

/* The subject is the index of a cache of records. */
COMMAND(ebph_flush_cache, COMMAND_FLUSH_CACHE) /* send its records to the ring buffer */

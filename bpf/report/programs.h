/* Events that name the program of an exec. */
#pragma once
#include "events.h"
#include "places.h"

/*
 * Keyed by thread. A security hook can be preempted, even by itself, so a slot for each CPU would
 * not be safe. A new entry is a copy of `blank_program_event`.
 */
BPF_F_TABLE("hash", u32, struct program_event, program_events, 128, 0);
BPF_ARRAY(blank_program_event, struct program_event, 1);

/*
 * Returns an event with the path given to an exec, or NULL. It is valid until
 * close_program_event().
 */
INLINE struct program_event *open_program_event(struct env *env, u64 bprm)
{
    u32 zero = 0, tid = current_tid();
    struct program_event *event = blank_program_event.lookup(&zero);
    if (event)
        program_events.update(&tid, event);
    event = program_events.lookup(&tid);
    if (event)
        bpf_probe_read_kernel_str(event->given, sizeof(event->given),
                                  (void *)read64(bprm + AT_BPRM_FILENAME));
    else
        COUNT(env, notices_lost);
    return event;
}

INLINE void close_program_event(void)
{
    u32 tid = current_tid();
    program_events.delete(&tid);
}

INLINE u64 program_event_size(struct program_event *event)
{
    u64 size = __builtin_offsetof(struct program_event, place.names) + ONCE(event->place.length);
    OPAQUE(size);
    return size < sizeof(*event) ? size : sizeof(*event);
}

/* Whether an exec has replaced the file that it was given with an interpreter. */
INLINE bool runs_script(u64 bprm)
{
    return read64(bprm + AT_BPRM_INTERP) != read64(bprm + AT_BPRM_FILENAME);
}

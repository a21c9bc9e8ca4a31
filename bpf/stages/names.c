/*
 * The stages for a call that names a file and leaves no descriptor. Each reading of a name passes
 * through all but the first:
 *
 *     name -> look_up -> [look_up ...] -> found -> [send]
 */
#include "chain.h"
#include "../access/names.h"

/* The kernel allows 33 tail calls, and the later stages may need the rest. */
#define TAIL_CALLS_FOR_NAMES 14
#define TAIL_CALLS_FOR_A_READING 3

INLINE enum stage stage_after_reading(struct call_names *names)
{
    return ONCE(names->waiting) ? STAGE_LOOK_UP : STAGE_RESUME;
}

/* Handles a call of CALL_CLASS_NAME that succeeded or was refused, or a refused open or exec. */
int on_name(void *ctx)
{
    struct seen_call call;
    struct named_call *named = current_named_call();
    struct call_names *names = current_names();
    if (!open_access_stage(&call, ctx) || !named || !names || !named->act)
        return go_to_stage(ctx, STAGE_RESUME);
    struct arguments arguments;
    read_current_arguments(&arguments);
    names->refused = call_result(ctx, call_registers(ctx, bpf_get_current_task_btf())) < 0;
    read_uses(names, named->act, argument(&arguments, named->flags, 0));
    if (ONCE(names->kind) == NO_ACCESS ||
        !begin_access(&call.env, SCRATCH_CALL, call.thread, ONCE(names->kind)))
        return go_to_stage(ctx, STAGE_RESUME);

    names->target = argument(&arguments, named->target, 0);
    take_entered_names(names->entered);
    names->waiting = 0;
#pragma unroll
    for (int which = 0; which < NAMES_IN_A_CALL; which++) {
        names->uses[which].folder = argument(&arguments, named->folders[which], AT_FDCWD);
        if (!which || named->names[which])
            read_name(&call.env, names, which, argument(&arguments, named->names[which], 0));
    }
    names->lookup.outcome = LOOKUP_FOUND; /* so that none is pending */
    names->spare_calls = TAIL_CALLS_FOR_NAMES - 1;
#pragma unroll
    for (int reading = 0; reading < READINGS; reading++)
        names->spare_calls -= (ONCE(names->waiting) >> reading & 1) * TAIL_CALLS_FOR_A_READING;
    return go_to_stage(ctx, stage_after_reading(names));
}

/* Begins or continues the lookup of a name. */
int on_look_up(void *ctx)
{
    struct call_names *names = current_names();
    if (!names)
        return PASS_ON;
    if (names->lookup.outcome != LOOKUP_PENDING)
        begin_next_reading(names);
    if (continue_lookup(&names->lookup))
        return go_to_stage(ctx, STAGE_FOUND);
    if (names->spare_calls) {
        names->spare_calls--;
        return go_to_stage(ctx, STAGE_LOOK_UP);
    }
    give_up_lookup(&names->lookup);
    return go_to_stage(ctx, STAGE_FOUND);
}

/*
 * Builds an access from the result of a lookup. It also does the work of on_write_path() and
 * on_check_cache().
 */
int on_found(void *ctx)
{
    struct seen_call call;
    struct call_names *names = current_names();
    if (!open_access_stage(&call, ctx) || !names)
        return PASS_ON;
    struct name_use *use = &names->uses[names->current % NAMES_IN_A_CALL];
    struct access_event *event = begin_access(&call.env, SCRATCH_CALL, call.thread, names->kind);
    if (!event || (use->linked && is_nameless(&names->lookup)))
        return go_to_stage(ctx, stage_after_reading(names));
    if (!names->lookup.dentry) { /* the descriptor has been closed, or was never open */
        if (!names->refused)
            COUNT(&call.env, accesses_missed);
        return go_to_stage(ctx, stage_after_reading(names));
    }
    if (names->lookup.outcome == LOOKUP_ABSENT && !names->refused && !use->removed)
        COUNT(&call.env, names_in_doubt); /* the file is already gone, or has another name */
    event->named_call = current_code();
    copy_use_to_event(event, names, use);
    ONCE(event->next_stage) = stage_after_reading(names);
    struct origin *origin = origin_at(event->origin);
    if (!origin || !write_lookup_path(&call.env, event, &names->lookup))
        return go_to_stage(ctx, ONCE(event->next_stage));
    copy_type_to_old_name(names, event->facts.mode);
    if (!is_first_sighting(event, origin))
        return go_to_stage(ctx, ONCE(event->next_stage));
    add_target(event, names);
    return go_to_stage(ctx, STAGE_SEND);
}

/* Sending a first sighting to the daemon, for system calls and for io_uring. */
#pragma once
#include "../access/objects.h"
#include "../record/recordings.h"
#include "../report/callers.h"

/*
 * An origin may send this many first sightings of each kind at once, and then one each
 * ACCESS_INTERVAL. A further one counts in accesses_missed, or in accesses_unlearnt if it could
 * only have been learnt. It is sent if it comes again.
 */
#define ACCESS_BURST 4096
/*
 * When the buffer of accesses is full, an origin that has lately sent no more than this many of a
 * kind uses the spare buffer. So another workload's flood does not hide its accesses.
 */
#define SPARE_BURST 128
#define ACCESS_INTERVAL (SECOND / 1000)
/* The kinds of which some accesses are reported even while they are learnt. */
#define ALWAYS_CHECKED (1 << KIND_RUN | 1 << KIND_WRITE | 1 << KIND_PRIVILEGE)

/* Whether this access may be reported even while its baseline is still learning. */
INLINE bool is_suspect(struct access_event *event, struct origin *origin)
{
    struct facts *facts = &event->facts;
    if (facts->kind == KIND_RUN)
        return facts->deleted || facts->shared_folder ||
               (facts->upper_layer && origin->policy.has_image) ||
               (facts->network_input && has_role(event, ROLE_SHELL));
    return facts->kind == KIND_PRIVILEGE && event->text[0] == PRIVILEGE_EXEC;
}

/*
 * Which rate limit applies. Possible secrets have their own, so that a flood of other files cannot
 * hide them.
 */
INLINE u32 rate_of(struct access_event *event)
{
    struct facts *facts = &event->facts;
    bool is_foreign = facts->mode && !(facts->mode & S_IROTH) && facts->owner != facts->user;
    bool is_file = facts->kind == KIND_READ || facts->kind == KIND_WRITE;
    bool is_guarded = is_foreign || facts->refused || has_role(event, ROLE_GUARDED);
    return is_file && is_guarded ? KIND_GUARDED : facts->kind;
}

INLINE void miss_access(struct env *env, struct origin *origin, struct access_event *event)
{
    u32 may_be_reported = origin->policy.is_login ? ~0U : origin->policy.watched | ALWAYS_CHECKED;
    if (may_be_reported >> ONCE(event->facts.kind) % 8 & 1)
        COUNT(env, accesses_missed);
    else
        COUNT(env, accesses_unlearnt);
    ADD(origin->missed[ONCE(event->facts.kind) % 8], 1);
}

/*
 * Whether an access is part of a package upgrade, and so is left out of the workload that began the
 * upgrade. The exec of the package manager itself is not left out. apt runs each hook through a
 * shell: that exec is left out, but what the shell then does is not.
 */
INLINE bool is_part_of_upgrade(struct thread *thread, struct access_event *event,
                               struct origin *origin)
{
    struct facts *facts = &event->facts;
    if (event->refusal || is_suspect(event, origin))
        return false;
    if (facts->kind != KIND_RUN)
        return thread->access.installing >= INSTALLING_APT;
    if (thread->access.was_installing == INSTALLING_APT && has_role(event, ROLE_SHELL))
        return !facts->owner && !facts->memfd && !facts->refused && !event->is_script;
    return thread->access.installing >= INSTALLING_APT && thread->access.was_installing;
}

/*
 * Sends a first sighting and its caller, if its origin's rate allows. One that is not sent is not
 * cached. `scratch` is the program's slot.
 */
INLINE void send_access(struct env *env, struct thread *thread, struct access_event *event,
                        u32 scratch)
{
    struct origin *origin = origin_at(event->origin);
    if (!origin || is_part_of_upgrade(thread, event, origin))
        return;
    u32 length = ONCE(event->head.text_length);
    begin_event(&event->head, EVENT_ACCESS, thread->hot.ref);
    ONCE(event->head.text_length) = length;
    event->head.lfc = thread->detect.lfc;
    event->head.has_clients = has_clients(thread);
    copy_window(&event->head.window, thread->call.flags & THREAD_EXECED
                                         ? &thread->call.window_before
                                         : &thread->hot.window);
    ONCE(event->rate) = rate_of(event);
    u64 *bucket = &origin->buckets[ONCE(event->rate) % 8];
    u64 later = after_token(*bucket, event->head.time, ACCESS_INTERVAL, ACCESS_BURST);
    if (!later) {
        miss_access(env, origin, event);
        return;
    }
    *bucket = later;
    keep_order(); /* so that the policy is no older than the salt that was used */
    bool may_be_new = origin->policy.watched >> event->facts.kind & 1 || is_suspect(event, origin);
    set_mark(&event->mark, event->mark.tag | (may_be_new ? SIGHTING_COUNTS : 0));
    if (may_be_new) {
        begin_severe_evidence(env, thread, &event->head);
        if (!event->by_ring)
            thread->call.flags |= THREAD_NEW_ACCESS;
    }
    /* Sent before the access that it describes. */
    report_caller(env, thread, scratch, event->head.time);

    u64 size = __builtin_offsetof(struct access_event, text) + ONCE(event->head.text_length) +
               ONCE(event->target_size);
    OPAQUE(size);
    if (size > sizeof(*event))
        return;
    if (!access_buffer.perf_submit(env->ctx, event, size))
        return;
    /* The buffer is full. The spare one is for the origins that did not fill it. */
    if (later - event->head.time <= SPARE_BURST * ACCESS_INTERVAL &&
        !sequence_buffer.perf_submit(env->ctx, event, size))
        return;
    set_mark(&event->mark, 0);
    miss_access(env, origin, event);
}

/*
 * Checks the cache and sends an access in one step, for a program that cannot use the call stages.
 */
INLINE void send_if_first(struct env *env, struct thread *thread, struct access_event *event,
                          u32 scratch)
{
    struct origin *origin = origin_at(event->origin);
    if (origin && is_first_sighting(event, origin))
        send_access(env, thread, event, scratch);
}

/*
 * The programs that see accesses go through io_uring. Its three hooks are raw tracepoints, so that
 * they can share their stages:
 *
 *     submit, complete or overflow -> take -> [look_up ... -> found] -> send
 *
 * A request with several readings goes back to look_up after each.
 */
#include "../access/rings.h"
#include "../core/scope.h"
#include "../stages/chain.h"
#include "../stages/sending.h"

#define SPARE_LOOK_UPS 20 /* of the 33 stages that the kernel allows */

BPF_PROG_ARRAY(ring_stages, RING_STAGE_SEND + 1); /* by enum ring_stage */

/* What a stage of a request works on. */
struct seen_request {
    struct seen_call call;
    struct ring_work *work;
    u32 scratch;
};

INLINE struct ring_work *work_in(u32 scratch)
{
    u32 index = scratch - SCRATCH_RING;
    return (struct ring_work *)ring_scratch.lookup(&index);
}

/*
 * Claims a hook's scratch space for the current task, so that the stages can find it. Each hook has
 * its own, since one can preempt another.
 */
INLINE struct ring_work *claim_work(u32 scratch)
{
    u64 task = bpf_get_current_task();
#pragma unroll
    for (u32 other = SCRATCH_RING; other < SCRATCH_RING + RING_HOOKS; other++) {
        struct ring_work *work = work_in(other);
        if (work && (other == scratch || work->task == task))
            work->task = other == scratch ? task : 0;
    }
    return work_in(scratch);
}

/* The slot that the current task has claimed. */
INLINE u32 claimed_scratch(void)
{
    u32 scratch = SCRATCH_RING;
#pragma unroll
    for (u32 index = 1; index < RING_HOOKS; index++) {
        struct ring_work *work = work_in(SCRATCH_RING + index);
        u64 difference = work ? work->task ^ bpf_get_current_task() : 1;
        u64 negated = -difference;
        OPAQUE(negated); /* with a branch, the verifier would check the stage once per slot */
        u64 differs = (difference | negated) >> 63;
        OPAQUE(differs);
        scratch += index * (1 - differs);
    }
    return scratch;
}

INLINE bool open_ring_stage(struct seen_request *seen, void *ctx)
{
    seen->scratch = claimed_scratch();
    seen->work = work_in(seen->scratch);
    if (!seen->work || !open_env(&seen->call.env, ctx))
        return false;
    seen->call.thread = thread_of_request();
    return seen->call.thread;
}

INLINE int go_to_ring_stage(void *ctx, enum ring_stage stage)
{
    ring_stages.call(ctx, stage);
    return 0;
}

INLINE int go_to_next_reading(void *ctx, struct ring_work *work)
{
    return ONCE(work->names.waiting) ? go_to_ring_stage(ctx, RING_STAGE_LOOK_UP) : 0;
}

INLINE int miss_request(void *ctx)
{
    struct env env;
    if (open_env(&env, ctx))
        COUNT(&env, accesses_missed);
    return 0;
}

/* io_uring_submit_req(struct io_kiocb *req), or io_uring_submit_sqe: before the request runs */
int on_ring_submit(struct bpf_raw_tracepoint_args *ctx)
{
    u64 from = ctx->args[0];
    u8 opcode = opcode_of(from);
    if (likely(!is_among(opcode, ACCESS_OPS)))
        return 0;
    struct address_source source = {};
    if (is_among(opcode, SOCKET_OPS))
        find_address(&source, from, opcode);
    if (HAS_RING_FIELDS && is_among(opcode, SENDING_OPS) && !source.at)
        return 0;
    struct thread *thread = thread_of_request();
    if (!thread || !in_cgroup())
        return 0;
    struct ring_work *work = claim_work(SCRATCH_RING);
    if (!HAS_RING_FIELDS || !work)
        return miss_request(ctx);

    struct request *request = &work->request;
    __builtin_memset(request, 0, __builtin_offsetof(struct request, texts));
    ONCE(request->opcode) = opcode;
    request->pid = current_pid();
    request->tag.ring = read64(from + AT_REQUEST_RING);
    request->tag.user_data = read64(from + AT_REQUEST_TAG);
    request->is_chained = read64(request->tag.ring + AT_RING_CHAIN) != 0;
    if (is_among(ONCE(request->opcode), NAMING_OPS)) {
        read_naming_request(work, from);
    } else if (ONCE(request->opcode) == OP_SOCKET) {
        request->flags = privilege_of_socket(read32(from + AT_NEW_SOCKET_FAMILY),
                                             read32(from + AT_NEW_SOCKET_TYPE),
                                             read32(from + AT_NEW_SOCKET_PROTOCOL));
        if (request->flags == NO_PRIVILEGE)
            return 0;
    } else if (!read_socket_request(request, from, &source)) {
        miss_request(ctx);
    } else if (request->use.call == SOCKET_CALL_SENDTO && !(request->flags & MSG_FASTOPEN) &&
               is_known_address(thread->hot.origin, &request->use.address)) {
        return 0;
    }
    bool will_complete = !(read32(from + AT_REQUEST_FLAGS) & REQUEST_SKIPS_SUCCESS);
    if (will_complete && !ONCE(request->is_long) && keep_request(request, from))
        return 0;
    return go_to_ring_stage(ctx, RING_STAGE_TAKE);
}

/* io_uring_complete(struct io_ring_ctx *ctx, void *req, ...), where `req` may be NULL */
int on_ring_complete(struct bpf_raw_tracepoint_args *ctx)
{
    u64 from = ctx->args[1], key = from;
    if (!from || likely(!is_among(opcode_of(from), ACCESS_OPS)) || !kept_requests.lookup(&key))
        return 0;
    struct request_tag tag = {ctx->args[0], read64(from + AT_REQUEST_TAG)};
    struct ring_work *work = claim_work(SCRATCH_RING + 1);
    if (!work || !recall_request(work, from, &tag) || work->request.opcode != opcode_of(from))
        return 0;
    add_outcome(&work->request, from);
    return go_to_ring_stage(ctx, RING_STAGE_TAKE);
}

/* io_uring_cqe_overflow(void *ctx, u64 user_data, s32 res, ...), in place of io_uring_complete */
int on_ring_overflow(struct bpf_raw_tracepoint_args *ctx)
{
    struct request_tag tag = {ctx->args[0], ctx->args[1]};
    struct tagged_requests *tagged = request_tags.lookup(&tag);
    struct ring_work *work = tagged ? claim_work(SCRATCH_RING + 2) : NULL;
    if (!tagged || !work)
        return 0;
    /* The result may belong to another request with the same tag, so it is ignored. */
    if (recall_request(work, tagged->last, &tag))
        return go_to_ring_stage(ctx, RING_STAGE_TAKE);
    drop_tag(&tag);
    return miss_request(ctx);
}

INLINE int take_names(void *ctx, struct ring_work *work)
{
    struct request *request = &work->request;
    struct call_names *names = &work->names;
    names->refused = request->use.result < 0;
    read_uses(names, request->act, request->flags);
    if (request->in_root)
        names->uses[0].lookup_flags |= LOOKUP_IN_ROOT;
    if (ONCE(names->kind) == NO_ACCESS)
        return 0;
    names->waiting = request->readings | (request->file != 0) << READING_OF_FILE;
    return go_to_next_reading(ctx, work);
}

INLINE int take_socket(void *ctx, struct seen_request *seen)
{
    struct request *request = &seen->work->request;
    struct lookup *lookup = &seen->work->names.lookup;
    struct socket_use *use = &request->use;
    if (request->flags & MSG_FASTOPEN && use->protocol == PROTOCOL_TCP)
        use->call = SOCKET_CALL_CONNECT;
    if (!request->has_run && !predict_socket_use(use))
        return miss_request(ctx);
    ONCE(seen->work->names.kind) = kind_of_use(use);
    u32 kind = ONCE(seen->work->names.kind);
    if (kind == NO_ACCESS)
        return 0;
    struct access_event *event =
        begin_access(&seen->call.env, seen->scratch, seen->call.thread, kind);
    enum object_state state = event ? describe_use(event, use) : OBJECT_NONE;
    if (state != OBJECT_NAMED)
        return state == OBJECT_READY ? go_to_ring_stage(ctx, RING_STAGE_SEND) : 0;
    read_kernel_name(lookup, (u64)use->address.name);
    begin_lookup(lookup, path_of_descriptor(AT_FDCWD), LOOKUP_FOLLOW);
    return go_to_ring_stage(ctx, RING_STAGE_LOOK_UP);
}

/* Finds out which accesses the current request makes. */
int on_ring_take(void *ctx)
{
    struct seen_request seen;
    struct ring_work *work = work_in(claimed_scratch());
    if (!work)
        return 0;
    s64 result = work->request.use.result;
    bool is_on_socket = is_among(work->request.opcode, SOCKET_OPS);
    if (result < 0 && !is_refusal(result) && !is_on_socket)
        return 0;
    /* After a ring's process has exited, its requests complete in a kernel thread. */
    if (work->request.pid != current_pid() || !open_ring_stage(&seen, ctx))
        return miss_request(ctx);
    work = seen.work;
    work->names.waiting = 0;
    work->names.spare_calls = SPARE_LOOK_UPS;
    work->names.lookup.outcome = LOOKUP_FOUND; /* so that none is pending */
    if (is_among(ONCE(work->request.opcode), SOCKET_OPS))
        return take_socket(ctx, &seen);
    if (work->request.opcode != OP_SOCKET)
        return take_names(ctx, work);
    struct access_event *event =
        begin_access(&seen.call.env, seen.scratch, seen.call.thread, KIND_PRIVILEGE);
    if (!event)
        return 0;
    set_privilege(event, work->request.flags);
    event->facts.refused = work->request.use.result < 0;
    return go_to_ring_stage(ctx, RING_STAGE_SEND);
}

/* Begins or continues the lookup of a name. */
int on_ring_look_up(void *ctx)
{
    struct ring_work *work = work_in(claimed_scratch());
    if (!work)
        return 0;
    struct call_names *names = &work->names;
    if (names->lookup.outcome != LOOKUP_PENDING)
        begin_request_reading(work);
    if (continue_lookup(&names->lookup))
        return go_to_ring_stage(ctx, RING_STAGE_FOUND);
    if (names->spare_calls) {
        names->spare_calls--;
        return go_to_ring_stage(ctx, RING_STAGE_LOOK_UP);
    }
    give_up_lookup(&names->lookup);
    return go_to_ring_stage(ctx, RING_STAGE_FOUND);
}

/* Begins the access for a reading that has been looked up. False if there is no access. */
INLINE bool begin_reading_access(struct seen_request *seen)
{
    struct call_names *names = &seen->work->names;
    struct name_use *use = &names->uses[names->current % NAMES_IN_A_CALL];
    u32 kind = kind_of_reading(seen->work);
    if (kind == NO_ACCESS || (use->linked && is_nameless(&names->lookup)))
        return false;
    struct access_event *event =
        begin_access(&seen->call.env, seen->scratch, seen->call.thread, kind);
    if (!event)
        return false;
    if (!names->lookup.dentry) { /* its descriptor is closed, or not yet open */
        COUNT(&seen->call.env, accesses_missed);
        return false;
    }
    copy_use_to_event(event, names, use);
    if (seen->work->request.file) {
        struct open_file opened;
        read_open_file(&opened, seen->work->request.file);
        note_open(event, &opened, seen->work->request.flags);
    }
    return true;
}

/* Writes the path that a lookup found. */
int on_ring_found(void *ctx)
{
    struct seen_request seen;
    if (!open_ring_stage(&seen, ctx))
        return 0;
    struct ring_work *work = seen.work;
    struct request *request = &work->request;
    if (is_among(request->opcode, SOCKET_OPS)) {
        /*
         * A bound socket keeps its file in the dentry cache. So a file that is not there does not
         * exist, unless an earlier request of this chain creates it.
         */
        if (work->names.lookup.outcome == LOOKUP_ABSENT && !request->has_run &&
            !request->is_chained)
            return 0;
        prefer_peer_file(&work->names.lookup, &request->use);
    } else if (!begin_reading_access(&seen)) {
        return go_to_next_reading(ctx, work);
    }
    struct access_event *event = current_access(seen.scratch);
    if (event && write_lookup_path(&seen.call.env, event, &work->names.lookup))
        return go_to_ring_stage(ctx, RING_STAGE_SEND);
    return go_to_next_reading(ctx, work);
}

/* Sends the current access, if it is a first sighting. */
int on_ring_send(void *ctx)
{
    struct seen_request seen;
    if (!open_ring_stage(&seen, ctx))
        return 0;
    struct access_event *event = current_access(seen.scratch);
    if (event) {
        event->by_ring = true;
        send_if_first(&seen.call.env, seen.call.thread, event, seen.scratch);
    }
    return go_to_next_reading(ctx, seen.work);
}

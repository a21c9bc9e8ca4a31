/*
 * The stages for a call that connects, listens or sends a datagram:
 *
 *     socket -> [datagrams] -> use_socket -> [find_socket -> socket_path] -> sightings.c
 *
 * A call with several datagrams comes back to on_datagrams() after each new address.
 */
#include "privileges.h"
#include "../access/sockets.h"

/*
 * The datagrams of one sendmmsg that are checked. DATAGRAM_STAGES allows about 5 new addresses
 * among them. A call with more of either counts in accesses_missed.
 */
#define MOST_DATAGRAMS 64
/* The kernel allows 33 tail calls, and the later stages may need the rest. */
#define DATAGRAM_STAGES 20
#define STAGES_OF_AN_ENDPOINT 4
#define STAGES_OF_A_NAME 6
#define MMSGHDR_WORDS 8

/* The state of the current call on a socket. */
struct socket_work {
    struct socket_use use;
    u64 message; /* the next `struct msghdr`, in the process's memory */
    u64 messages_left;
    u64 word_bytes;
    u64 last_key; /* the cache key of the previous datagram */
    s64 stages_left;
    struct lookup lookup;
};

AS_BYTES(socket_work);
BPF_PERCPU_ARRAY(socket_scratch, struct socket_work_bytes, 1);

INLINE struct socket_work *current_socket(void)
{
    u32 zero = 0;
    return (struct socket_work *)socket_scratch.lookup(&zero);
}

/* The next stage, once the current address has been handled. */
INLINE enum stage stage_after_address(struct socket_work *work)
{
    return ONCE(work->messages_left) ? STAGE_DATAGRAMS : STAGE_RESUME;
}

/* Begins an access for the connection that on_socket_state() saved. */
INLINE enum stage take_connection(struct seen_call *call, s64 result)
{
    struct access_event *event = begin_access(&call->env, SCRATCH_CALL, call->thread, KIND_CONNECT);
    if (event) {
        set_endpoint(event, (struct address *)call->thread->access.peer, PROTOCOL_TCP);
        event->facts.refused = is_socket_refusal(result);
    }
    call->thread->access.peer[0] = 0;
    return event ? STAGE_CHECK_CACHE : STAGE_RESUME;
}

INLINE enum stage take_new_socket(struct seen_call *call, u64 *arguments, s64 result)
{
    u8 privilege = privilege_of_socket(arguments[0], arguments[1], arguments[2]);
    if (privilege == NO_PRIVILEGE || (result < 0 && !is_refusal(result)))
        return STAGE_RESUME;
    return take_privilege(call, privilege, result < 0);
}

/* Handles a call of CALL_CLASS_SOCKET. */
int on_socket(void *ctx)
{
    struct seen_call call;
    struct socket_work *work = current_socket();
    if (!open_access_stage(&call, ctx) || !work)
        return PASS_ON;
    void *task = bpf_get_current_task_btf(), *regs = call_registers(ctx, task);
    struct socket_use *use = &work->use;
    use->result = call_result(ctx, regs);
    if (call.thread->access.peer[0])
        return go_to_stage(ctx, take_connection(&call, use->result));

    struct arguments arguments;
    u64 *values = arguments.values;
    read_arguments(&arguments, regs, is_compat(task));
    work->word_bytes = is_compat(task) ? sizeof(u32) : sizeof(u64);
    ONCE(use->call) = access_call(code_of(call_number(regs), is_compat(task))) >> 8;
    if (ONCE(use->call) == SOCKET_CALL_ANY) {
        ONCE(use->call) = values[0];
        values[0] = values[1];
        read_packed_arguments(&arguments);
    }
    work->messages_left = work->last_key = 0;
    u64 name = values[1], length = values[2];
    switch (ONCE(use->call)) {
    case SOCKET_CALL_SOCKET:
        return go_to_stage(ctx, take_new_socket(&call, values, use->result));
    case SOCKET_CALL_SENDMSG:
    case SOCKET_CALL_SENDMMSG:
        work->message = values[1];
        work->messages_left =
            use->call == SOCKET_CALL_SENDMMSG && use->result > 0 ? use->result : 1;
        work->stages_left = DATAGRAM_STAGES;
        use->call = SOCKET_CALL_SENDTO;
        name = length = 0;
        break;
    case SOCKET_CALL_SENDTO:
        name = values[4];
        length = values[5];
        if (!name)
            return go_to_stage(ctx, STAGE_RESUME);
        break;
    case SOCKET_CALL_BIND:
    case SOCKET_CALL_CONNECT:
        break;
    case SOCKET_CALL_LISTEN:
        name = length = 0;
        break;
    default:
        return go_to_stage(ctx, STAGE_RESUME);
    }
    bool is_read = read_address(&use->address, name, length, true);
    use_socket(use, sock_of_file(file_of_descriptor((u32)values[0])));
    if (use->result >= 0 && (!use->sock || !is_read)) /* another thread closed or unmapped it */
        COUNT(&call.env, accesses_missed);
    if (kind_of_use(use) == NO_ACCESS)
        return go_to_stage(ctx, STAGE_RESUME);
    return go_to_stage(ctx, ONCE(work->messages_left) ? STAGE_DATAGRAMS : STAGE_USE_SOCKET);
}

/* Reads the address of the next datagram. Returns whether it may be a new access. */
INLINE bool is_next_datagram_new(struct socket_work *work, u32 origin)
{
    u64 bytes = ONCE(work->word_bytes), message = ONCE(work->message);
    u64 name = read_user64(message) << (64 - 8 * bytes) >> (64 - 8 * bytes);
    ONCE(work->message) += MMSGHDR_WORDS * bytes;
    ONCE(work->messages_left) -= 1;
    if (!name)
        return false;
    read_address(&work->use.address, name, read_user32(message + bytes), true);
    return !is_known_address(origin, &work->use.address);
}

/* Finds the next datagram of a call that went to an address which is not known. */
int on_datagrams(void *ctx)
{
    struct seen_call call;
    struct socket_work *work = current_socket();
    if (!open_access_stage(&call, ctx) || !work)
        return PASS_ON;
#pragma nounroll
    for (u32 i = 0; i < MOST_DATAGRAMS && ONCE(work->messages_left); i++) {
        if (!is_next_datagram_new(work, ONCE(call.thread->hot.origin)))
            continue;
        u64 key = key_of_address(0, &work->use.address);
        if (key && key == ONCE(work->last_key))
            continue;
        ONCE(work->last_key) = key;
        work->stages_left -= work->use.family == AF_UNIX ? STAGES_OF_A_NAME : STAGES_OF_AN_ENDPOINT;
        if (work->stages_left >= 0)
            return go_to_stage(ctx, STAGE_USE_SOCKET);
        work->messages_left += 1;
        break;
    }
    if (ONCE(work->messages_left))
        COUNT(&call.env, accesses_missed);
    return go_to_stage(ctx, STAGE_RESUME);
}

/* Begins the access for the current address. */
int on_use_socket(void *ctx)
{
    struct seen_call call;
    struct socket_work *work = current_socket();
    if (!open_access_stage(&call, ctx) || !work)
        return PASS_ON;
    u32 kind = is_listening_call(work->use.call) ? KIND_LISTEN : KIND_CONNECT;
    struct access_event *event = begin_access(&call.env, SCRATCH_CALL, call.thread, kind);
    if (!event)
        return go_to_stage(ctx, STAGE_RESUME);
    event->next_stage = stage_after_address(work);
    switch (describe_use(event, &work->use)) {
    case OBJECT_NAMED:
        read_kernel_name(&work->lookup, (u64)work->use.address.name);
        begin_lookup(&work->lookup, path_of_descriptor(AT_FDCWD), LOOKUP_FOLLOW);
        return go_to_stage(ctx, STAGE_FIND_SOCKET);
    case OBJECT_READY:
        return go_to_stage(ctx, STAGE_CHECK_CACHE);
    default:
        return go_to_stage(ctx, event->next_stage);
    }
}

/* Follows the name of a Unix socket to its file. */
int on_find_socket(void *ctx)
{
    struct socket_work *work = current_socket();
    if (!work)
        return PASS_ON;
    if (!continue_lookup(&work->lookup))
        give_up_lookup(&work->lookup);
    return go_to_stage(ctx, STAGE_SOCKET_PATH);
}

/* Writes the path of the socket file that on_find_socket() found. */
int on_socket_path(void *ctx)
{
    struct env env;
    struct socket_work *work = current_socket();
    struct access_event *event = current_access(SCRATCH_CALL);
    if (!open_env(&env, ctx) || !work || !event)
        return PASS_ON;
    prefer_peer_file(&work->lookup, &work->use);
    if (write_lookup_path(&env, event, &work->lookup))
        return go_to_stage(ctx, STAGE_CHECK_CACHE);
    return go_to_stage(ctx, event->next_stage);
}

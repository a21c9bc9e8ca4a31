/*
 * The hook that sees the destination of a TCP connection. stages/sockets.c reports it as an access.
 */
#include "../access/sockets.h"

/*
 * inet_sock_set_state(struct sock *sk, int oldstate, int newstate)
 *
 * Saves the destination of a new TCP connection, because a failed connect clears the socket's port
 * before it returns.
 */
int on_socket_state(struct bpf_raw_tracepoint_args *ctx)
{
    if (likely((u32)ctx->args[2] != STATE_SYN_SENT))
        return 0;
    void *task = bpf_get_current_task_btf();
    struct thread *thread = find_thread(current_tid());
    if (!thread || !is_within_call((void *)bpf_task_pt_regs(task)) ||
        (u8)access_call(call_of_task(task)) != CALL_CLASS_SOCKET)
        return 0;
    struct address peer = {};
    read_internet_address(&peer, ctx->args[0], true);
    if (peer.port) {
        __builtin_memcpy(thread->access.peer, &peer, sizeof(thread->access.peer));
        exhaust_cached_budget(current_tid());
    }
    return 0;
}

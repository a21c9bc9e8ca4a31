/*
 * The stack of windows that signal handlers interrupted. A handler need not return: siglongjmp
 * leaves it without a word to the kernel, and only the stack pointer shows that it is over.
 */
#pragma once
#include "threads.h"

/* The kernel puts at least this much between the interrupted code's stack and the handler's. */
#define SIGNAL_FRAME_BYTES 768

INLINE void set_depth(struct thread *thread, u64 depth)
{
    thread->depth = depth;
    thread->flags = (thread->flags & ~THREAD_IN_HANDLER) | (depth ? THREAD_IN_HANDLER : 0);
}

INLINE bool inside_handler(struct thread *thread, u64 interrupted_sp, u64 sp)
{
    bool was_on_altstack = interrupted_sp - thread->altstack < thread->altstack_size;
    bool is_on_altstack = sp - thread->altstack < thread->altstack_size;
    if (was_on_altstack != is_on_altstack)
        return is_on_altstack;
    return sp + SIGNAL_FRAME_BYTES <= interrupted_sp;
}

/* Drops the handlers that code running at `sp` has left, and tells whether there were any. */
INLINE bool drop_left_handlers(struct thread *thread, u64 sp)
{
#pragma nounroll
    for (u64 i = 0; i < HANDLER_DEPTH && i < ONCE(thread->depth); i++) {
        if (!inside_handler(thread, thread->handlers[i].sp, sp)) {
            set_depth(thread, i);
            thread->joined_late = true; /* a coroutine may yet come back to them */
            return true;
        }
    }
    return false;
}

/* Records where a signal found the current thread, before the kernel builds the handler's frame. */
INLINE void note_signal(struct thread *thread)
{
    void *task = bpf_get_current_task_btf();
    thread->signal_sp = DIRECT(u64, bpf_task_pt_regs(task), AT_REGS_SP);
    thread->flags |= THREAD_SIGNAL_DUE;
    if (DIRECT(u64, task, AT_TASK_ALTSTACK_SIZE)) { /* SS_AUTODISARM hides it while in use */
        thread->altstack = DIRECT(u64, task, AT_TASK_ALTSTACK);
        thread->altstack_size = DIRECT(u64, task, AT_TASK_ALTSTACK_SIZE);
    }
}

INLINE void enter_handler(struct env *env, struct thread *thread)
{
    thread->flags &= ~THREAD_SIGNAL_DUE;
    if (drop_left_handlers(thread, thread->signal_sp))
        empty(&thread->window);
    u64 depth = ONCE(thread->depth);
    if (depth < HANDLER_DEPTH) {
        struct handler *handler = &thread->handlers[depth];
        copy_window(&handler->interrupted, &thread->window);
        handler->sp = thread->signal_sp;
    } else {
        COUNT(env, handlers_too_deep);
    }
    set_depth(thread, depth + (depth < 0xffff));
    empty(&thread->window);
    thread->restart = 0;
}

/* Enters a handler that the tracepoint saw and no kretprobe did. */
INLINE void enter_due_handler(struct env *env, struct thread *thread)
{
    if (!(thread->flags & THREAD_SIGNAL_DUE))
        return;
    COUNT(env, handlers_by_tracepoint);
    enter_handler(env, thread);
}

/* The depth that a return to `sp` goes back to, or -1 if no handler interrupted the thread there.
 */
INLINE s64 depth_interrupted_at(struct thread *thread, u64 sp)
{
#pragma nounroll
    for (u64 i = 0; i < HANDLER_DEPTH && i < ONCE(thread->depth); i++)
        if (thread->handlers[i].sp == sp)
            return i;
    return -1;
}

/* Where the interrupted window was not kept, an empty one forms no false pair. */
INLINE void leave_handler(struct thread *thread, s64 known_depth)
{
    u64 depth = known_depth >= 0 ? known_depth : thread->depth - 1;
    OPAQUE(depth);
    if (depth < HANDLER_DEPTH)
        copy_window(&thread->window, &thread->handlers[depth].interrupted);
    else
        empty(&thread->window);
    set_depth(thread, thread->depth ? depth : 0);
}

/*
 * The stack of windows that signal handlers interrupted. A handler need not return: siglongjmp
 * leaves it without a system call, and only the stack pointer shows that it is over.
 */
#pragma once
#include "../core/threads.h"
#include "../core/window.h"
#include "../kernel/calls.h"

INLINE void set_depth(struct thread *thread, u64 depth)
{
    thread->signals.depth = depth;
    thread->flags = (thread->flags & ~THREAD_IN_HANDLER) | (depth ? THREAD_IN_HANDLER : 0);
}

/* Whether code at `sp` can be within a handler that interrupted code at `interrupted_sp`. */
INLINE bool inside_handler(struct thread *thread, u64 interrupted_sp, u64 sp)
{
    bool was_on_altstack =
        interrupted_sp - thread->signals.altstack < thread->signals.altstack_size;
    bool is_on_altstack = sp - thread->signals.altstack < thread->signals.altstack_size;
    if (was_on_altstack != is_on_altstack)
        return is_on_altstack;
    return sp + SIGNAL_FRAME_BYTES <= interrupted_sp;
}

/* Drops the handlers that code running at `sp` has left. Returns whether there were any. */
INLINE bool drop_left_handlers(struct thread *thread, u64 sp)
{
#pragma nounroll
    for (u64 i = 0; i < HANDLER_DEPTH && i < ONCE(thread->signals.depth); i++) {
        if (!inside_handler(thread, thread->signals.handlers[i].sp, sp)) {
            set_depth(thread, i);
            thread->signals.joined_late = true; /* a coroutine may still return to them */
            return true;
        }
    }
    return false;
}

/* Records where a signal found the current thread, before the kernel builds the handler's frame. */
INLINE void note_signal(struct thread *thread)
{
    void *task = bpf_get_current_task_btf();
    thread->signals.signal_sp = stack_pointer((void *)bpf_task_pt_regs(task));
    thread->flags |= THREAD_SIGNAL_DUE;
    if (DIRECT(u64, task, AT_TASK_ALTSTACK_SIZE)) { /* SS_AUTODISARM hides it while in use */
        thread->signals.altstack = DIRECT(u64, task, AT_TASK_ALTSTACK);
        thread->signals.altstack_size = DIRECT(u64, task, AT_TASK_ALTSTACK_SIZE);
    }
}

/* Saves the thread's window, and gives the signal handler an empty one. */
INLINE void enter_handler(struct env *env, struct thread *thread)
{
    thread->flags &= ~THREAD_SIGNAL_DUE;
    if (drop_left_handlers(thread, thread->signals.signal_sp))
        empty_window(&thread->hot.window);
    u64 depth = ONCE(thread->signals.depth);
    if (depth < HANDLER_DEPTH) {
        struct handler *handler = &thread->signals.handlers[depth];
        copy_window(&handler->interrupted, &thread->hot.window);
        handler->sp = thread->signals.signal_sp;
    } else {
        COUNT(env, handlers_too_deep);
    }
    set_depth(thread, depth + (depth < 0xffff));
    empty_window(&thread->hot.window);
    thread->signals.restart = 0;
}

/* Enters a handler that the tracepoint saw but the kretprobe missed. */
INLINE void enter_due_handler(struct env *env, struct thread *thread)
{
    if (!(thread->flags & THREAD_SIGNAL_DUE))
        return;
    COUNT(env, handlers_by_tracepoint);
    enter_handler(env, thread);
}

/* The depth that a return to `sp` goes back to, or -1 if no handler interrupted code there. */
INLINE s64 depth_interrupted_at(struct thread *thread, u64 sp)
{
#pragma nounroll
    for (u64 i = 0; i < HANDLER_DEPTH && i < ONCE(thread->signals.depth); i++)
        if (thread->signals.handlers[i].sp == sp)
            return i;
    return -1;
}

/* Restores the interrupted window. If it was not saved, empties the window to avoid false pairs. */
INLINE void leave_handler(struct thread *thread, s64 known_depth)
{
    u64 depth = known_depth >= 0 ? known_depth : thread->signals.depth - 1;
    OPAQUE(depth);
    if (depth < HANDLER_DEPTH)
        copy_window(&thread->hot.window, &thread->signals.handlers[depth].interrupted);
    else
        empty_window(&thread->hot.window);
    set_depth(thread, thread->signals.depth ? depth : 0);
}

/*
 * Handles a return whose call number is -1. Returns true if it should not count as a call: it is
 * the end of a signal handler, or a call from a uprobe's trampoline. A real syscall(-1) counts, and
 * fails with ENOSYS.
 */
INLINE bool take_unnumbered(struct thread *thread, u32 flags, void *regs, s64 result)
{
    s64 known_depth = depth_interrupted_at(thread, stack_pointer(regs));
    /* This comes first, since a handler may have interrupted a trampoline. */
    bool ends_handler = flags & THREAD_SIGRETURN || known_depth >= 0;
    if (!ends_handler && returns_to_trampoline(regs))
        return true;
    if (ends_handler ||
        (result != -ENOSYS && (thread->signals.depth || thread->signals.joined_late))) {
        leave_handler(thread, known_depth);
        return true;
    }
    /* With a shadow stack, a uretprobe's call returns straight into the program. */
    return result != -ENOSYS && read64(bpf_get_current_task() + AT_TASK_UPROBES);
}

/* Writing a thread's records: one for each call, at its return. */
#pragma once
#include "arguments.h"
#include "../core/threads.h"
#include "../detect/judge.h"

/*
 * By code, or 0 to leave the call out: four bits per argument, a weight from bit 32, and the paths
 * from bit 48. A cache is sent once the weights of its records add up to RECORD_URGENT.
 */
BPF_ARRAY(signatures, u64, CALL_CODES);
BPF_PERCPU_ARRAY(argument_scratch, struct arguments, 1);

/* Writes a THREAD record, unless the cache's recording already has one of this thread. */
INLINE void put_thread(struct cache *cache, struct thread *thread, enum purpose purpose, u64 now)
{
    u32 tag = cache->chunk.tag, *named = &thread->record.named_in[purpose & 1];
    if (*named == tag)
        return;
    u64 file = read64(read64(bpf_get_current_task() + AT_TASK_MM) + AT_MM_EXE_FILE);
    void *name = (void *)read64(read64(file + AT_FILE_DENTRY) + AT_DENTRY_NAME);
    begin_record(cache, RECORD_THREAD, now, thread->pid);
    put_number(cache, *named == ~tag ? thread->record.parent : 0);
    put_number(cache, thread->record.calls);
    close_text(cache, bpf_probe_read_kernel_str(text_place(cache), NAME_BYTES, name) - 1);
    *named = tag;
    if (purpose == PURPOSE_SESSION) {
        thread->record.calls = 0;
        ((window_word *)&thread->record.window_recorded)[0] = ~0ULL;
    }
}

/*
 * Writes a WINDOW record if the window does not follow from the last call, so that replay can
 * restore it.
 */
INLINE void put_window(struct cache *cache, struct thread *thread, u64 now)
{
    window_word *before = (window_word *)&thread->call.window_before;
    window_word *recorded = (window_word *)&thread->record.window_recorded;
    if (!thread->call.code)
        return;
    if (before[0] != recorded[0] || before[1] != recorded[1]) {
        begin_record(cache, RECORD_WINDOW, now, before[0]);
        put_number(cache, before[1]);
    }
    copy_window(&thread->record.window_recorded, &thread->hot.window);
    thread->record.calls++;
}

/* Whether the thread's last call was an anomaly or made a new access. Any such call is evidence. */
INLINE bool may_be_finding(struct thread *thread)
{
    return thread->call.flags & THREAD_NEW_ACCESS ||
           (thread->call.code && last_call_was_anomaly(thread));
}

/* Writes a record to each of the thread's recordings. `arguments` is NULL for the thread's exit. */
INLINE void record(struct env *env, struct thread *thread, u64 head, s64 result, u64 signature,
                   struct arguments *arguments)
{
    u64 now = bpf_ktime_get_boot_ns();
#pragma nounroll
    for (enum purpose purpose = 0; purpose < PURPOSES; purpose++) {
        bool every_call = purpose == PURPOSE_SESSION && env->control->session.every_call;
        u32 tag = tag_for(env, thread, purpose);
        struct recording *recording = recording_for(env, thread, tag, now);
        bool is_finding = purpose == PURPOSE_EVIDENCE && may_be_finding(thread);
        if (!recording || !(signature || every_call || is_finding))
            continue;
        struct cache *cache = open_cache(env, tag, purpose);
        if (!cache) {
            lose_records(env, recording, 1);
            continue;
        }
        s64 start = cache->chunk.length;
        put_thread(cache, thread, purpose, now / 1000);
        if (every_call && arguments)
            put_window(cache, thread, now / 1000);
        begin_record(cache, head, now / 1000, result);
        if (head & RECORD_EXECED)
            put_new_program(cache);
        else if (arguments)
            put_arguments(cache, arguments, signature, signature >> 48, result < 0);
        if (purpose == PURPOSE_EVIDENCE)
            ADD(recording->room, start - cache->chunk.length);
        close_cache(env, cache, (u16)(signature >> 32));
    }
}

/* The code of the call that a thread returns from, even if it did not count; 0 if it is no call. */
INLINE u32 code_to_record(struct thread *thread, void *task, void *regs)
{
    u32 number = call_number(regs);
    if (thread->call.code)
        return thread->call.code;
    /* Without a number, it is the end of a handler or a trampoline's call. */
    return number == ~0U ? 0 : code_of(number, is_compat(task));
}

/*
 * Gathers the data that takes a loop to read, for record_call() to write: the full path of a new
 * program, or else the starting folders of the call's paths and the argv of a failed exec.
 */
INLINE void locate_call(struct env *env, struct thread *thread)
{
    u32 zero = 0;
    void *task = bpf_get_current_task_btf(), *regs = call_registers(env->ctx, task);
    u32 flags = thread->call.flags, call = code_to_record(thread, task, regs);
    u64 *signature = signatures.lookup(&call);
    if (!signature || !(*signature >> 48))
        return;
    struct arguments *arguments = argument_scratch.lookup(&zero);
    struct place *place = place_of_path(0);
    struct vector *vector = gathered_vector();
    if (!arguments || !place || !vector)
        return;
    forget_places(); /* a session may start to cover the thread before the next stage */
    vector->length = UNREAD;
    if (!thread->record.evidence && !is_in_session(env, thread))
        return;
    if (flags & THREAD_EXECED) {
        find_new_program(place, flags & THREAD_SCRIPT);
        return;
    }
    read_arguments(arguments, regs, is_compat(task));
    find_starts(arguments, *signature >> 48);
    u64 kinds = ONCE(*signature); /* argv is execve's second argument, and execveat's third */
    if ((kinds >> 4 & 15) == WIRE_VECTOR)
        gather_vector(vector, arguments->values[1], arguments->pointer_mask);
    else if ((kinds >> 8 & 15) == WIRE_VECTOR)
        gather_vector(vector, arguments->values[2], arguments->pointer_mask);
}

/* Records the call that the current thread is returning from. */
INLINE void record_call(struct env *env, struct thread *thread)
{
    u32 zero = 0;
    void *task = bpf_get_current_task_btf(), *regs = call_registers(env->ctx, task);
    struct arguments *arguments = argument_scratch.lookup(&zero);
    u32 flags = thread->call.flags, call = code_to_record(thread, task, regs);
    u64 *signature = signatures.lookup(&call);
    if (!arguments || !call || !signature)
        return;
    read_arguments(arguments, regs, is_compat(task));
    u64 head = call | (thread->call.code ? 0 : RECORD_UNCOUNTED);
    head |=
        (flags & THREAD_EXECED ? RECORD_EXECED : 0) | (flags & THREAD_SCRIPT ? RECORD_SCRIPT : 0);
    head |= flags & THREAD_NEWBORN ? RECORD_NEWBORN : 0;
    record(env, thread, ONCE(head), call_result(env->ctx, regs), *signature, arguments);
}

/* Records the current thread's exit. This stands in for exit and exit_group, which never return. */
INLINE void record_end(struct env *env, struct thread *thread, void *task)
{
    void *regs = (void *)bpf_task_pt_regs(task);
    bool compat = is_compat(task);
    u64 call = call_of_task(task);
    s64 result = first_int_argument(regs, compat);
    if (call != CODE_EXIT && call != CODE_EXIT_GROUP) {
        call = RECORD_ENDED;
        result = read32(read64(bpf_get_current_task() + AT_TASK_SIGNAL) + AT_SIGNAL_EXIT_CODE);
    }
    record(env, thread, (call | RECORD_UNCOUNTED) & ~RECORD_EXECED, result, 1ULL << 32, NULL);
}

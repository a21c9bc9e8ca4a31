/* Writing a thread's records: one a call, at its return. */
#pragma once
#include "arguments.h"
#include "calls.h"
#include "threads.h"

enum purpose {
    PURPOSE_EVIDENCE,
    PURPOSE_DEMAND,
};

/* The thread's recording for a purpose, unless that is over. */
INLINE struct recording *recording_for(struct env *env, struct thread *thread, u32 tag, u64 now)
{
    struct recording *recording = tag ? find_recording(env, tag) : NULL;
    if (recording && !recording->ending)
        recording->ending = now > recording->until ? ENDING_TIME
                            : recording->room <= 0 ? ENDING_SIZE
                                                   : ENDING_NONE;
    if (recording && !recording->ending)
        return recording;
    if (tag == thread->evidence)
        thread->evidence = 0;
    return NULL;
}

INLINE u32 tag_for(struct env *env, struct thread *thread, enum purpose purpose)
{
    if (purpose == PURPOSE_EVIDENCE)
        return thread->evidence;
    return is_demanded(env, thread) ? env->control->demand : 0;
}

/* For a copy of a thread under a new ID. The turned bits say that the recording has its parent. */
INLINE void descend_from(struct thread *thread, u32 parent)
{
    thread->parent = parent;
    thread->named_in[PURPOSE_EVIDENCE] = ~thread->named_in[PURPOSE_EVIDENCE];
    thread->named_in[PURPOSE_DEMAND] = ~thread->named_in[PURPOSE_DEMAND];
}

/* Comes before a thread's first record. */
INLINE void put_thread(struct cache *cache, struct thread *thread, enum purpose purpose, u64 now)
{
    u32 tag = cache->chunk.tag, *named = &thread->named_in[purpose & 1];
    if (*named == tag)
        return;
    u64 file = read64(read64(bpf_get_current_task() + AT_TASK_MM) + AT_MM_EXE_FILE);
    void *name = (void *)read64(read64(file + AT_FILE_DENTRY) + AT_DENTRY_NAME);
    begin_record(cache, RECORD_THREAD, now, thread->pid);
    put_number(cache, *named == ~tag ? thread->parent : 0);
    put_number(cache, thread->recorded);
    close_text(cache, bpf_probe_read_kernel_str(text_place(cache), NAME_BYTES, name) - 1);
    *named = tag;
    if (purpose == PURPOSE_DEMAND) {
        thread->recorded = 0;
        ((window_word *)&thread->window_recorded)[0] = ~0ULL;
    }
}

/* Replay needs to know when a window did not simply follow from the last call. */
INLINE void put_window(struct cache *cache, struct thread *thread, u64 now)
{
    window_word *before = (window_word *)&thread->window_before;
    window_word *recorded = (window_word *)&thread->window_recorded;
    if (!thread->counted)
        return;
    if (before[0] != recorded[0] || before[1] != recorded[1]) {
        begin_record(cache, RECORD_WINDOW, now, before[0]);
        put_number(cache, before[1]);
    }
    copy_window(&thread->window_recorded, &thread->window);
    thread->recorded++;
}

INLINE void put_arguments(struct cache *cache, struct arguments *arguments, u64 kinds, bool failed)
{
#pragma nounroll
    for (int i = 0; i < 6; i++) {
        u64 kind = kinds >> 4 * i & 15;
        OPAQUE(kind);
        if (kind)
            put_argument(cache, kind, arguments->values[i], arguments->values[i + 1],
                         arguments->pointer_mask, failed);
    }
}

/* Without `arguments`, the record is of the thread's end, and has only its result. */
INLINE void record(struct env *env, struct thread *thread, u64 head, s64 result, u64 signature,
                   struct arguments *arguments)
{
    u64 now = bpf_ktime_get_boot_ns();
#pragma nounroll
    for (enum purpose purpose = PURPOSE_EVIDENCE; purpose <= PURPOSE_DEMAND; purpose++) {
        bool every_call = purpose == PURPOSE_DEMAND && env->control->every_call;
        u32 tag = tag_for(env, thread, purpose);
        struct recording *recording = recording_for(env, thread, tag, now);
        /* The call that is the anomaly is evidence, whichever it is. */
        bool odd = purpose == PURPOSE_EVIDENCE && thread->counted && thread->frame[0] & 1;
        if (!recording || !(signature || every_call || odd))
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
            put_arguments(cache, arguments, signature, result < 0);
        if (purpose == PURPOSE_EVIDENCE)
            ADD(recording->room, start - cache->chunk.length);
        close_cache(env, cache, signature >> 32);
    }
}

/* exit and exit_group never return, so they are recorded when their thread ends. */
INLINE void record_end(struct env *env, struct thread *thread, void *task)
{
    void *regs = (void *)bpf_task_pt_regs(task);
    bool i386 = DIRECT(u32, task, AT_TASK_STATUS) & TS_COMPAT;
    u64 call = call_of_task(task);
    u32 by_bx = DIRECT(u64, regs, AT_REGS_BX), by_di = DIRECT(u64, regs, AT_REGS_DI);
    s64 result = (s32)(i386 ? by_bx : by_di);
    if (call != CODE_EXIT && call != CODE_EXIT_GROUP) {
        call = RECORD_ENDED;
        result = read32(read64(bpf_get_current_task() + AT_TASK_SIGNAL) + AT_SIGNAL_EXIT_CODE);
    }
    record(env, thread, (call | RECORD_UNCOUNTED) & ~RECORD_EXECED, result, 1ULL << 32, NULL);
}

/* The maps, and the ways into them. */
#pragma once
#include "kernel.h"

#define MAPPED 1024     /* BPF_F_MMAPABLE: the daemon reads and writes these as memory */
#define SIZED_AT_LOAD 1 /* see ebph/kernel/program.py */

/* bcc builds a printer for every element of a value, which takes seconds unless it is all chars. */
struct block_bytes {
    char bytes[sizeof(struct block)];
};
struct file_event_bytes {
    char bytes[sizeof(struct file_event)];
};
struct cache_bytes {
    char bytes[sizeof(struct cache)];
};

/*
 * Programs can preempt one another, but none runs twice at once on a CPU. So each one that needs
 * scratch space has its own slot in the per-CPU maps: add OPTION_COPY for those that have copies.
 */
enum scratch {
    SCRATCH_CALL,
    SCRATCH_COMMAND,
    SCRATCH_EXEC,
    SCRATCH_FORK = SCRATCH_EXEC + HOOK_COPIES,
    SCRATCH_SLOTS = SCRATCH_FORK + HOOK_COPIES,
};

BPF_F_TABLE("array", u32, struct control, control_map, 1, MAPPED);
/* By CPU. Mapped, since a look through bpf(2) can make the kernel skip calls: see preemption.c. */
BPF_F_TABLE("array", u32, struct counters, counter_map, SIZED_AT_LOAD, MAPPED);

BPF_F_TABLE("hash", u32, struct thread, threads, SIZED_AT_LOAD, BPF_F_NO_PREALLOC);

/* Each of these gives a ref. */
BPF_F_TABLE("hash", struct file_id, u64, profiles, SIZED_AT_LOAD, BPF_F_NO_PREALLOC);
BPF_TABLE("lru_hash", u64, u64, ancestors, SIZED_AT_LOAD);
BPF_TABLE("lru_hash", u64, u64, successors, 4096);
BPF_TABLE("lru_hash", struct file_id, u64, excluded, 4096);

/* The daemon adds segments as profiles need them, and queues their zeroed blocks. */
BPF_F_TABLE("array", u32, struct block_bytes, first_segment, SEGMENT_BLOCKS, MAPPED);
BPF_ARRAY_OF_MAPS(segments, "first_segment", SIZED_AT_LOAD);
BPF_QUEUE(free_blocks, u32, SIZED_AT_LOAD);

BPF_PERCPU_ARRAY(file_scratch, struct file_event_bytes, SCRATCH_SLOTS);
BPF_PERCPU_ARRAY(anomaly_scratch, struct context_event, SCRATCH_SLOTS); /* its largest event */

BPF_F_TABLE("hash", u32, struct hold, holds, 4096, 0);
/* For each held process and its parent: until when a hold may be what interrupts it. */
BPF_TABLE("lru_hash", u32, u64, disturbed, 8192);

BPF_PERF_OUTPUT(response_buffer);
BPF_PERF_OUTPUT(anomaly_buffer);
BPF_PERF_OUTPUT(notice_buffer);
BPF_PERF_OUTPUT(sequence_buffer);

BPF_CGROUP_ARRAY(scope_cgroup, 2); /* of the daemon, and of the operator's recording */

BPF_F_TABLE("hash", u32, struct recording, recordings, 256, 0); /* of evidence, by tag */
BPF_F_TABLE("array", u32, struct cache_bytes, caches, SIZED_AT_LOAD, MAPPED);
BPF_RINGBUF_OUTPUT(record_ring, 1); /* sized at load */

BPF_PROG_ARRAY(stages, STAGE_RECORD + 1);

/* What every program beyond the straight path needs at hand. */
struct env {
    void *ctx;
    struct control *control;
    struct counters *counters;
};

INLINE bool open_env(struct env *env, void *ctx)
{
    u32 zero = 0, cpu = bpf_get_smp_processor_id();
    env->ctx = ctx;
    env->control = control_map.lookup(&zero);
    if (!env->control)
        return false;
    env->counters = counter_map.lookup(&cpu);
    return env->counters;
}

#define COUNT(env, counter) ADD((env)->counters->counter, 1)

INLINE struct thread *find_thread(u32 tid)
{
    return threads.lookup(&tid);
}

INLINE struct block *block_at(u32 index)
{
    u32 number = index / SEGMENT_BLOCKS;
    void *segment = segments.lookup(&number);
    if (!segment)
        return NULL;
    index %= SEGMENT_BLOCKS;
    return bpf_map_lookup_elem(segment, &index);
}

INLINE struct block *find_profile(u64 ref)
{
    struct block *profile = block_at(ref);
    return profile && ref && profile->head.ref == ref ? profile : NULL;
}

/* The index of a zeroed block, or 0. */
INLINE u32 take_block(struct env *env)
{
    u32 index = 0;
    if (free_blocks.pop(&index))
        return 0;
    ADD(env->control->blocks_taken, 1);
    return index;
}

INLINE void return_block(struct env *env, u32 index)
{
    if (!free_blocks.push(&index, 0))
        ADD(env->control->blocks_taken, -1);
}

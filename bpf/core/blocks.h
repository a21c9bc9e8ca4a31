/*
 * The blocks that hold profiles. The daemon allocates them in segments, and queues zeroed blocks
 * for the programs to take.
 */
#pragma once
#include "env.h"

AS_BYTES(block);
BPF_F_TABLE("array", u32, struct block_bytes, first_segment, SEGMENT_BLOCKS, MAPPED);
BPF_ARRAY_OF_MAPS(segments, "first_segment", SIZED_AT_LOAD);
BPF_QUEUE(free_blocks, u32, SIZED_AT_LOAD);

INLINE struct block *block_at(u32 index)
{
    u32 number = index / SEGMENT_BLOCKS;
    void *segment = segments.lookup(&number);
    if (!segment)
        return NULL;
    index %= SEGMENT_BLOCKS;
    return bpf_map_lookup_elem(segment, &index);
}

/* The profile that a ref names, or NULL if it has been deleted. */
INLINE struct block *find_profile(u64 ref)
{
    struct block *profile = block_at(ref);
    return profile && ref && profile->head.ref == ref ? profile : NULL;
}

/* The index of a zeroed block, or 0 if none is free. */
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

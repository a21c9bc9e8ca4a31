/* Frames: a bit for each of a thread's last 128 calls, in two words, the newest lowest. */
#pragma once
#include "../kernel/compiler.h"

#define FRAME_CALLS 128

/* Adds a call, whose `bit` is 0 or 1. */
INLINE void push_call(u64 *frame, u64 bit)
{
    frame[1] = frame[1] << 1 | frame[0] >> 63;
    frame[0] = frame[0] << 1 | bit;
}

/* Adds some calls whose bits are 0. */
INLINE void push_quiet_calls(u64 *frame, u64 calls)
{
    u64 newer = frame[0], older = frame[1], shift = calls % 64;
    frame[0] = calls < 64 ? newer << shift : 0;
    frame[1] = calls < 64            ? older << shift | newer >> 1 >> (63 - shift)
               : calls < FRAME_CALLS ? newer << shift
                                     : 0;
}

INLINE u32 marked_calls(u64 *frame)
{
    return __builtin_popcountll(frame[0]) + __builtin_popcountll(frame[1]);
}

/* How many calls can be added to a non-empty frame before its oldest marked call drops out. */
INLINE u64 calls_until_one_leaves(u64 *frame)
{
    u64 since_oldest = frame[1] ? frame[1] : frame[0];
#pragma unroll
    for (int shift = 1; shift < 64; shift *= 2) /* LLVM 14 crashes on __builtin_clzll() */
        since_oldest |= since_oldest >> shift;
    OPAQUE(since_oldest);
    return (frame[1] ? 64 : FRAME_CALLS) - __builtin_popcountll(since_oldest);
}

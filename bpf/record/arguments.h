/* A call's arguments, at its return. ebph/recording/signatures.py says which, and of what kind. */
#pragma once
#include "caches.h"
#include "../kernel/calls.h"

#define ADDRESS_BYTES 128
#define EXEC_ARGUMENTS 32
#define AF_UNIX 1

INLINE void put_string(struct cache *cache, u64 address)
{
    close_text(cache, bpf_probe_read_user_str(text_place(cache), PATH_BYTES, (void *)address) - 1);
}

INLINE void put_bytes(struct cache *cache, u64 address, u64 length)
{
    OPAQUE(length);
    if (length > PATH_BYTES)
        length = PATH_BYTES;
    long failed = !address || bpf_probe_read_user(text_place(cache), length, (void *)address);
    close_text(cache, failed ? -1 : (s64)length);
}

/* Writes a socket address. A UNIX one is cut after its path, where other memory follows. */
INLINE void put_address(struct cache *cache, u64 address, u32 length)
{
    u64 start = read_user32(address);
    if ((u16)start == AF_UNIX && (u8)(start >> 16)) {
        u32 used =
            1 + bpf_probe_read_user_str(text_place(cache), ADDRESS_BYTES, (void *)address + 2);
        length = used < length ? used : length;
    }
    put_bytes(cache, address, length < ADDRESS_BYTES ? length : ADDRESS_BYTES);
}

/* Writes the argv of a failed exec. Each string ends in NUL; the whole does not if it was cut. */
INLINE void put_vector(struct cache *cache, u64 vector, u64 pointer_mask)
{
    u64 start = ONCE(cache->chunk.length), step = pointer_mask >> 32 ? 8 : 4;
    advance(cache, sizeof(s16));
#pragma nounroll
    for (int i = 0; i <= EXEC_ARGUMENTS; i++) {
        u64 string = read_user64(vector + i * step) & pointer_mask;
        if (!string)
            break;
        long length = i < EXEC_ARGUMENTS && ONCE(cache->chunk.length) - start < PATH_BYTES
                          ? bpf_probe_read_user_str(cursor(cache), PATH_BYTES, (void *)string)
                          : -1;
        if (length < 0 || length == PATH_BYTES) {
            advance(cache, length < 0 ? 0 : length - 1);
            *cursor(cache) = '.';
            advance(cache, 1);
            break;
        }
        advance(cache, length);
    }
    *(s16 *)(cache->data + start % CACHE_BYTES) = ONCE(cache->chunk.length) - start - sizeof(s16);
}

/* Writes the path and argv of an exec that succeeded, from the kernel's copy on the new stack. */
INLINE void put_new_program(struct cache *cache)
{
    u64 mm = read64(bpf_get_current_task() + AT_TASK_MM), start = read64(mm + AT_MM_ARG_START);
    put_string(cache, read64(mm + AT_MM_ENV_END));
    put_bytes(cache, start, read64(mm + AT_MM_ARG_END) - start);
}

INLINE bool is_number(u64 kind)
{
    return kind == WIRE_INT || kind == WIRE_LONG || kind == WIRE_WORD || kind == WIRE_PAIR;
}

/* Writes an argument of a WIRE_* kind. What a call fills in is there only if it succeeded. */
INLINE void put_argument(struct cache *cache, u64 kind, u64 value, u64 next, u64 mask, bool failed)
{
    if (is_number(kind)) {
        if (kind == WIRE_WORD || kind == WIRE_PAIR)
            value = kind == WIRE_PAIR && failed ? ~0ULL : read_user64(value);
        put_number(cache, kind == WIRE_INT ? (s32)value : (s64)value);
    } else if (kind == WIRE_STRING) {
        put_string(cache, value);
    } else if (kind == WIRE_VECTOR) {
        put_vector(cache, value, mask);
    } else {
        if (kind == WIRE_MESSAGE || kind == WIRE_REPLY) {
            next = read_user32(value + (mask >> 32 ? 8 : 4));
            value = read_user64(value) & mask;
        } else if (kind == WIRE_PEER) {
            next = read_user32(next);
        }
        put_address(cache, failed && (kind == WIRE_PEER || kind == WIRE_REPLY) ? 0 : value, next);
    }
}

/* `kinds` has four bits for each argument: its WIRE_* kind, or 0 to leave it out. */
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

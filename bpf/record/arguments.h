/*
 * Recording a call's arguments at its return. ebph/recording/signatures.py lists the arguments to
 * record and their kinds.
 */
#pragma once
#include "folders.h"
#include "../kernel/calls.h"
#include "../kernel/sockets.h"

#define ADDRESS_BYTES 128
/* If a failed exec has more, its recorded arguments end in "...". */
#define EXEC_ARGUMENTS 32
#define UNREAD (~0ULL) /* as a length */

/*
 * The argv of a failed exec. Each string ends in NUL. If the argv was cut, the last byte is not
 * NUL.
 */
struct vector {
    u64 length;
    char text[2 * PATH_BYTES]; /* a last string may begin just within PATH_BYTES */
};

AS_BYTES(vector);
BPF_PERCPU_ARRAY(vector_scratch, struct vector_bytes, 1);

INLINE struct vector *gathered_vector(void)
{
    u32 zero = 0;
    return (struct vector *)vector_scratch.lookup(&zero);
}

/* Reads an argv from user memory. put_vector() writes it in the next stage. */
INLINE void gather_vector(struct vector *vector, u64 address, u64 pointer_mask)
{
    u64 step = pointer_mask >> 32 ? 8 : 4;
    vector->length = 0;
#pragma nounroll
    for (int i = 0; i <= EXEC_ARGUMENTS; i++) {
        u64 string = read_user64(address + i * step) & pointer_mask, used = ONCE(vector->length);
        if (!string && used <= PATH_BYTES)
            return;
        if (i == EXEC_ARGUMENTS || used >= PATH_BYTES)
            break;
        long length = bpf_probe_read_user_str(vector->text + used, PATH_BYTES, (void *)string);
        if (length < 0)
            break;
        ONCE(vector->length) += length;
        if (length == PATH_BYTES) /* it may have been cut */
            break;
    }
    u64 last = ONCE(vector->length);
    OPAQUE(last);
    if (last >= PATH_BYTES)
        last = PATH_BYTES - 1;
    vector->text[last] = '.';
    vector->length = last + 1;
}

INLINE void put_string(struct cache *cache, u64 address)
{
    close_text(cache, bpf_probe_read_user_str(text_place(cache), PATH_BYTES, (void *)address) - 1);
}

/* Writes a path, and after it the place that was found for it. */
INLINE void put_path(struct cache *cache, u64 address, u32 which)
{
    u64 start = ONCE(cache->chunk.length);
    struct place *place = place_of_path(which);
    put_string(cache, address);
    if (place)
        put_place(cache, start, place);
}

INLINE void put_bytes(struct cache *cache, u64 address, u64 length)
{
    OPAQUE(length);
    if (length > PATH_BYTES)
        length = PATH_BYTES;
    long failed = !address || bpf_probe_read_user(text_place(cache), length, (void *)address);
    close_text(cache, failed ? -1 : (s64)length);
}

/* Writes a socket address. A Unix one is cut after its path, since unrelated memory follows. */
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

INLINE void put_vector(struct cache *cache)
{
    struct vector *vector = gathered_vector();
    u64 length = vector ? ONCE(vector->length) : UNREAD;
    OPAQUE(length);
    if (vector && length <= PATH_BYTES)
        bpf_probe_read_kernel(text_place(cache), length, vector->text);
    close_text(cache, vector ? ONCE(vector->length) : UNREAD);
}

/* Writes the path and argv of an exec that succeeded, from the kernel's copy on the new stack. */
INLINE void put_new_program(struct cache *cache)
{
    u64 mm = read64(bpf_get_current_task() + AT_TASK_MM), start = read64(mm + AT_MM_ARG_START);
    u64 length = read64(mm + AT_MM_ARG_END) - start;
    put_path(cache, read64(mm + AT_MM_ENV_END), 0);
    u8 *text = text_place(cache);
    put_bytes(cache, start, length);
    if (length > PATH_BYTES) /* the cut could come right after a NUL, and look like the end */
        text[PATH_BYTES - 1] = '.';
}

INLINE bool is_number(u64 kind)
{
    return kind == WIRE_INT || kind == WIRE_LONG || kind == WIRE_WORD || kind == WIRE_PAIR;
}

/*
 * Writes an argument of a WIRE_* kind. An output argument is recorded only if the call succeeded.
 */
INLINE void put_argument(struct cache *cache, u64 kind, u64 value, u64 next, u64 mask, bool failed)
{
    if (is_number(kind)) {
        if (kind == WIRE_WORD || kind == WIRE_PAIR)
            value = kind == WIRE_PAIR && failed ? ~0ULL : read_user64(value);
        put_number(cache, kind == WIRE_INT ? (s32)value : (s64)value);
    } else if (kind == WIRE_STRING) {
        put_string(cache, value);
    } else if (kind == WIRE_VECTOR) {
        put_vector(cache);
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

/*
 * Writes a call's arguments. `kinds` has four bits for each: its WIRE_* kind, or 0 to leave it out.
 * find_starts() describes `paths`.
 */
INLINE void put_arguments(struct cache *cache, struct arguments *arguments, u64 kinds, u64 paths,
                          bool failed)
{
#pragma nounroll
    for (u32 i = 0; i < 6; i++) {
        u64 kind = kinds >> 4 * i & 15, first = paths & 7, second = paths >> 4 & 7;
        OPAQUE(kind);
        OPAQUE(first);
        OPAQUE(second);
        if (first == i + 1 || second == i + 1)
            put_path(cache, arguments->values[i], second == i + 1);
        else if (kind)
            put_argument(cache, kind, arguments->values[i], arguments->values[i + 1],
                         arguments->pointer_mask, failed);
    }
}

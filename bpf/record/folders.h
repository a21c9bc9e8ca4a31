/* Which folder each path of a recorded call starts from. */
#pragma once
#include "caches.h"
#include "../report/places.h"

#define PATHS_IN_A_CALL 2
#define DESCRIPTOR_DIGITS 7

/* The places of the paths in the call that is being recorded, or of the program that it started. */
BPF_PERCPU_ARRAY(place_scratch, struct place, PATHS_IN_A_CALL);

INLINE struct place *place_of_path(u32 which)
{
    return place_scratch.lookup(&which);
}

INLINE void forget_places(void)
{
    for (u32 which = 0; which < PATHS_IN_A_CALL; which++) {
        struct place *place = place_of_path(which);
        if (place) {
            place->length = 0;
            place->state = PLACE_STATE_UNKNOWN;
        }
    }
}

/* The N of a path in user memory that begins /proc/self/fd/N or /dev/fd/N, or else -1. */
INLINE s32 descriptor_in(u64 path)
{
    u64 start = read_user64(path), digits;
    if (start == 0x2f64662f7665642f) /* /dev/fd/ */
        digits = read_user64(path + 8);
    else if (start == 0x65732f636f72702f && read_user64(path + 6) == 0x2f64662f666c6573)
        digits = read_user64(path + 14); /* after /proc/self/fd/ */
    else
        return -1;
    s32 fd = 0;
#pragma nounroll
    for (int i = 0; i < DESCRIPTOR_DIGITS; i++, digits >>= 8) {
        u8 digit = (u8)digits - '0';
        if (digit > 9)
            return i ? fd : -1;
        fd = fd * 10 + digit;
    }
    return -1;
}

/* Finds where a path in user memory starts: at the root, at `dirfd`, or at a descriptor in it. */
INLINE void find_start(struct place *place, u64 path, s32 dirfd)
{
    s32 named = descriptor_in(path);
    u8 first = 0;
    bpf_probe_read_user(&first, sizeof(first), (void *)path);
    ONCE(place->kind) = named < 0 ? PLACE_KIND_FOLDER : PLACE_KIND_DESCRIPTOR;
    ONCE(place->start) =
        named < 0 && first == '/' ? root_folder() : path_of_descriptor(named < 0 ? dirfd : named);
    find_place(place, ONCE(place->start), ONCE(place->kind));
}

/*
 * Finds the start of each of a call's paths. `paths` has four bits for each: its argument's number
 * from 1, and 8 if a dirfd comes before it.
 */
INLINE void find_starts(struct arguments *arguments, u64 paths)
{
#pragma nounroll
    for (u32 which = 0; which < PATHS_IN_A_CALL; which++) {
        struct place *place = place_of_path(which);
        u64 about = paths >> 4 * which, index = (about & 7) - 1, before = index - 1;
        OPAQUE(index);
        OPAQUE(before);
        if (!place || index >= 6)
            return;
        s32 dirfd = about & 8 && before < 6 ? arguments->values[before] : AT_FDCWD;
        find_start(place, arguments->values[index], dirfd);
    }
}

/*
 * Appends a place to the text that begins at `start`. The place is left out if it is just the root.
 */
INLINE void put_place(struct cache *cache, u64 start, struct place *place)
{
    s16 *length = (s16 *)(cache->data + start % CACHE_BYTES);
    u64 size = ONCE(place->length) + PLACE_HEAD_BYTES;
    OPAQUE(size);
    if (*length < 0 || size > PLACE_HEAD_BYTES + sizeof(place->names))
        return;
    bpf_probe_read_kernel(cursor(cache), size, &place->separator);
    if (size == PLACE_HEAD_BYTES && ((u8 *)(length + 1))[0] == '/' && *length &&
        place->kind == PLACE_KIND_FOLDER)
        return;
    *length += size;
    advance(cache, size);
}

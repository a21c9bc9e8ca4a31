/*
 * Bursts: how many different files an origin reads, rewrites, removes or renames in one window of
 * time. Accesses that are cached count too. ebph/model/baselines/bursts.py judges the counts.
 *
 * To tell a new file from one that was counted, all origins share one table, in which a file's slot
 * holds the last window that counted it, or for a new file the window after its creation. Two files
 * with one slot count as one, so a count can only be too low.
 */
#pragma once
#include "origins.h"
#include "../kernel/files.h"

#define BURST_SLOTS (1 << 20)
#define NO_BURST BURST_SORTS

struct burst_stamps {
    char windows[BURST_SLOTS];
};

BPF_ARRAY(burst_stamps, struct burst_stamps, 1);

INLINE u32 current_window(void)
{
    return bpf_ktime_get_boot_ns() >> BURST_WINDOW_BITS;
}

/* The slot of a file. A removal and a rename share one, since a name goes only once. */
INLINE char *stamp_of(u32 sort, u64 file)
{
    u32 zero = 0;
    struct burst_stamps *stamps = burst_stamps.lookup(&zero);
    u64 slot = (file >> 20) + (sort < BURST_REMOVE ? sort : BURST_REMOVE);
    return stamps ? &stamps->windows[slot % BURST_SLOTS] : NULL;
}

/* Whether a file would add nothing to a burst: it was counted, or the burst is at its top level. */
INLINE bool is_counted(struct origin *origin, u32 sort, u64 file, u32 window)
{
    struct burst *burst = &origin->bursts[sort % BURST_SORTS];
    char *stamp = stamp_of(sort, file);
    return !stamp || (u8)(*stamp - window) <= 1 ||
           (burst->window == window && burst->levels == BURST_LEVELS);
}

INLINE void set_stamp(u32 sort, u64 file, u32 window)
{
    char *stamp = stamp_of(sort, file);
    if (stamp)
        *stamp = window;
}

/* Whether the object of an access is a file of data, and not the system's or the kernel's. */
INLINE bool is_data(struct access_event *event)
{
    struct facts *facts = &event->facts;
    u64 top = *(u64 *)event->text << 24; /* the first five letters */
#define LETTERS(a, b, c, d) (('/' | (a) << 8 | (b) << 16 | (u64)(c) << 24 | (u64)(d) << 32) << 24)
    bool is_systems = top == LETTERS('u', 's', 'r', '/') || top == LETTERS('l', 'i', 'b', '/') ||
                      top == LETTERS('e', 't', 'c', '/') || top == LETTERS('s', 'y', 's', '/') ||
                      top == LETTERS('d', 'e', 'v', '/') || top == LETTERS('p', 'r', 'o', 'c');
    bool is_file = facts->mode ? (facts->mode & S_IFMT) == S_IFREG : facts->no_folder;
    return is_file && !is_systems && !facts->refused;
}

/*
 * Counts an access in its burst. If that takes the burst to a level which the daemon wants to hear
 * of, this sets the event's `burst_files`. `name` is a hash of the file's path.
 */
INLINE void count_in_burst(struct access_event *event, struct origin *origin, u64 name)
{
    u32 sort = ONCE(event->burst), window = current_window();
    if (event->created) { /* what it has only just made is not data that can be lost */
        set_stamp(BURST_READ, event->file_id, window + 1);
        set_stamp(BURST_REWRITE, event->file_id, window + 1);
        set_stamp(BURST_REMOVE, name, window + 1);
        return;
    }
    u64 file = event->file_id ? event->file_id : name;
    if (is_counted(origin, sort, file, window))
        return;
    set_stamp(sort, file, window);
    struct burst *burst = &origin->bursts[sort % BURST_SORTS];
    if (burst->window != window) {
        burst->window = window;
        burst->files = burst->levels = 0;
    }
    u32 level = burst->levels;
    if (++burst->files < LEAST_BURST << level)
        return;
    burst->levels = level + 1;
    if (level >= origin->policy.usual_levels[sort % BURST_SORTS])
        event->burst_files = LEAST_BURST << level;
}

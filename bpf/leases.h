/*
 * A hash lookup is a function call, and where returns are hardened that is half of what a quiet
 * call costs. So a thread leases the slot of an array that its ID falls on, if that is free, and
 * keeps the fields of the straight path there. Anything else that it does ends the lease first.
 */
#pragma once
#include "maps.h"
#include "window.h"

#define LEASED_WORDS (__builtin_offsetof(struct thread, pid) / sizeof(u64))

struct lease {
    u64 fields[LEASED_WORDS]; /* the start of a struct thread */
    u64 tid;
} __attribute__((aligned(64)));

/* Mapped only because that aligns it. */
BPF_F_TABLE("array", u32, struct lease, leases, LEASES, MAPPED);

INLINE struct lease *lease_for(u32 tid)
{
    u32 slot = tid % LEASES;
    return leases.lookup(&slot);
}

INLINE void begin_lease(struct thread *thread, u32 tid)
{
    struct lease *lease = lease_for(tid);
    if (lease && !thread->flags && !thread->grace && !thread->at_risk &&
        thread->pending < thread->budget && !lease->tid &&
        !__sync_val_compare_and_swap(&lease->tid, 0, tid))
        __builtin_memcpy(lease->fields, thread, sizeof(lease->fields));
}

/* Sends the next call of a thread that is not running off the straight path. */
INLINE void exhaust_lease(u32 tid)
{
    struct lease *lease = lease_for(tid);
    if (lease && lease->tid == tid)
        ((struct thread *)lease->fields)->budget = 0;
}

/* The entry of a thread that cannot be on the straight path just now: as a rule, the current one.
 */
INLINE struct thread *own_thread(u32 tid)
{
    struct lease *lease = lease_for(tid);
    struct thread *thread = find_thread(tid);
    if (lease && lease->tid == tid) {
        struct thread *leased = (struct thread *)lease->fields;
        if (thread) {
            copy_window(&thread->window, &leased->window);
            thread->pending = leased->pending;
        }
        asm volatile("" : : : "memory");
        lease->tid = 0;
    }
    return thread;
}

/*
 * Copies of a call's file names from when the call began. The kernel's own copy is freed before the
 * call returns, and another thread may have rewritten the process's. If the names at entry and at
 * return differ, both are reported.
 */
#pragma once
#include "../core/threads.h"
#include "../kernel/calls.h"
#include "../kernel/lookup.h"

#define ENTERED_SLOTS 256
#define ENTERED_BYTES 1024
#define SLOT_BUSY (~0ULL)

struct entered_name {
    u64 address;
    s64 size; /* with its NUL; not above 0 if it could not be read */
    char text[ENTERED_BYTES];
};

/* A thread uses the slot that its ID maps to, and overwrites any other thread's names there. */
struct entered_slot {
    u64 owner; /* see owner_of_call() */
    struct entered_name names[NAMES_IN_A_CALL];
};

AS_BYTES(entered_slot);
BPF_ARRAY(entered_slots, struct entered_slot_bytes, ENTERED_SLOTS);
BPF_ARRAY(named_calls, struct named_call, CALL_CODES);
/* By the kernel's number for a call: in which modes its names are kept when it begins. */
BPF_ARRAY(named_numbers, u8, NATIVE_CALLS);

INLINE u32 current_code(void)
{
    return call_of_task(bpf_get_current_task_btf());
}

INLINE struct named_call *current_named_call(void)
{
    u32 code = current_code();
    return named_calls.lookup(&code);
}

/* Reads the current call's arguments, for use with argument(). */
INLINE void read_current_arguments(struct arguments *arguments)
{
    void *task = bpf_get_current_task_btf();
    read_arguments(arguments, (void *)bpf_task_pt_regs(task), is_compat(task));
}

/* Returns the argument at position `number`, counting from 1, or `otherwise` if that is 0. */
INLINE u64 argument(struct arguments *arguments, u64 number, u64 otherwise)
{
    u64 index = number - 1;
    OPAQUE(index);
    return index < 6 ? arguments->values[index] : otherwise;
}

INLINE struct entered_slot *entered_slot(void)
{
    u32 index = current_tid() % ENTERED_SLOTS;
    return (struct entered_slot *)entered_slots.lookup(&index);
}

INLINE u64 owner_of_call(void)
{
    return (u64)current_code() << 32 | current_tid();
}

INLINE bool lock_slot(struct entered_slot *slot, u64 owner)
{
    return owner != SLOT_BUSY &&
           __sync_val_compare_and_swap(&slot->owner, owner, SLOT_BUSY) == owner;
}

INLINE void unlock_slot(struct entered_slot *slot, u64 owner)
{
    keep_order(); /* so that the next owner finds the names complete */
    ONCE(slot->owner) = owner;
}

/* Whether the call that is beginning has file names to save. This runs for every call. */
INLINE bool begins_named_call(u32 number)
{
    u8 *modes = named_numbers.lookup(&number);
    return modes && unlikely(*modes) &&
           *modes & (is_compat(bpf_get_current_task_btf()) ? NAMED_IF_COMPAT : NAMED_IF_NATIVE);
}

/* Saves the file names of the call that is beginning, if its thread is watched. */
INLINE void keep_entered_names(void *ctx)
{
    struct env env;
    struct named_call *call = current_named_call();
    struct entered_slot *slot = entered_slot();
    if (!call || !slot || !open_env(&env, ctx) || !env.control->access.enabled ||
        !find_thread(current_tid()) || !lock_slot(slot, ONCE(slot->owner)))
        return;
    struct arguments arguments;
    read_current_arguments(&arguments);
#pragma unroll
    for (int which = 0; which < NAMES_IN_A_CALL; which++) {
        struct entered_name *name = &slot->names[which];
        name->address = argument(&arguments, call->names[which], 0);
        name->size = 0;
        if (name->address)
            name->size = read_user_text(name->text, ENTERED_BYTES, name->address);
    }
    unlock_slot(slot, owner_of_call());
}

/* Copies the names that were saved when the current call began. An unsaved name has size 0. */
INLINE void take_entered_names(struct entered_name *names)
{
    struct entered_slot *slot = entered_slot();
    names[0].size = names[1].size = 0;
    if (!slot || !lock_slot(slot, owner_of_call()))
        return;
#pragma unroll
    for (int which = 0; which < NAMES_IN_A_CALL; which++) {
        struct entered_name *name = &slot->names[which];
        names[which].address = name->address;
        if (name->size > 0)
            names[which].size =
                bpf_probe_read_kernel_str(names[which].text, ENTERED_BYTES, name->text);
    }
    unlock_slot(slot, 0);
}

/*
 * Whether `text`, which is in a map, differs from a saved name. A truncated name is compared as a
 * prefix.
 */
INLINE bool differs_from_entered(struct entered_name *name, char *text)
{
#pragma nounroll
    for (u32 at = 0; at < ENTERED_BYTES; at += sizeof(u64)) {
        u64 difference = *(u64 *)(name->text + at) ^ *(u64 *)(text + at);
        /* A name that fills the buffer was truncated, so its NUL is not compared. */
        s64 left = ONCE(name->size) - (u64)ONCE(name->size) / ENTERED_BYTES - at;
        OPAQUE(left);
        if (left < (s64)sizeof(u64))
            return difference & ((1ULL << 8 * left % 64) - 1);
        if (difference)
            return true;
    }
    return false;
}

/*
 * A program that is run as `ld.so PROGRAM`, for which the kernel sees only an exec of the loader.
 *
 * A loader is a shared object that was run with no interpreter, and its program is the first file
 * that it maps as code. The thread keeps the loader's profile until control leaves the loader,
 * which under ldd it never does.
 *
 * Limits:
 * - The executed file's profile is kept if the loader is linked as an executable, if it reads code
 *   into memory or mprotects it instead of mapping it, or if musl is given over 500 words of
 *   options.
 * - A loader that another loader runs counts as the program. A static-pie program is not a loader.
 * - With --preload or musl, the window normally starts empty: see detect/prologue.h.
 * - Loader options that change a later dlopen can cause anomalies.
 * - ebph-replay does not follow loaders.
 */
#pragma once
#include "assign.h"
#include "../kernel/elf.h"

#define WORDS_BELOW_ARGUMENTS 4
#define STACK_WORDS_SEARCHED 512

/* The loader closes the program's file at once, but its mapping keeps the mount and the dentry. */
struct load {
    u64 mount; /* with `dentry`, a `struct path` */
    u64 dentry;
    u64 inode;
    u64 code; /* where the program's code is mapped */
    u64 code_bytes;
    u64 arguments; /* how many the loader was given */
};
_Static_assert(AT_FILE_DENTRY == AT_FILE_MOUNT + sizeof(u64), "struct load begins like a path");

/*
 * Keyed by a thread's `load`. A child shares the entry if it is forked before its parent leaves the
 * loader.
 */
BPF_TABLE("lru_hash", u32, struct load, loads, 2048);

/* Finds out whether the current thread runs a loader, at its first call. */
INLINE void examine_executable(struct thread *thread, bool is_32_bit)
{
    thread->identity.loading = LOADING_NONE;
    if (!runs_shared_object(is_32_bit))
        return;
    u32 key = thread->identity.load = current_tid();
    struct load load = {.arguments = read_user32(memory_field(AT_MM_STACK_START))};
    thread->identity.loading = LOADING_BEGUN;
    loads.update(&key, &load); /* a failure shows at the next lookup */
}

/* If the loader's call has just mapped a file as code, notes that file as the program. */
INLINE void look_for_program(struct thread *thread, struct load *load, void *regs, bool is_32_bit)
{
    struct arguments arguments;
    u64 call = thread->call.code;
    if ((call != CODE_MMAP && call != CODE_MMAP2) || return_value(regs) < 0)
        return;
    read_arguments(&arguments, regs, is_32_bit);
    u64 file = file_of_descriptor((u32)arguments.values[4]);
    if (!(arguments.values[2] & PROT_EXEC) || arguments.values[3] & MAP_ANONYMOUS || !file)
        return;
    load->mount = read64(file + AT_FILE_MOUNT);
    load->dentry = read64(file + AT_FILE_DENTRY);
    load->inode = inode_of(load->dentry);
    load->code = return_value(regs) & arguments.pointer_mask;
    load->code_bytes = arguments.values[1];
    thread->identity.loading = LOADING_MAPPED;
}

/*
 * Whether the program's entry point has called a function. The return address is then at the top of
 * the stack: just below the arguments, or in the place of those that the loader consumed.
 */
INLINE bool has_started(struct load *load, bool is_32_bit)
{
    u64 word = word_bytes(is_32_bit),
        at = memory_field(AT_MM_STACK_START) - WORDS_BELOW_ARGUMENTS * word;
    u64 end = at + (WORDS_BELOW_ARGUMENTS + load->arguments) * word;
#pragma nounroll
    for (int i = 0; i < STACK_WORDS_SEARCHED && at < end; i++, at += word)
        if (read_user_word(at, is_32_bit) - load->code < load->code_bytes)
            return true;
    return false;
}

/* Whether a call is one that glibc makes while it initialises itself, before its loader is done. */
INLINE bool sets_up_libc(u64 call)
{
    return call == CODE_PRLIMIT64 || call == CODE_UGETRLIMIT || call == CODE_GETRANDOM;
}

/*
 * Tracks a call of a thread that may run a loader. Returns whether it is the program's first call.
 * The call's address shows that, even for a library's constructor. But musl's loader is also its
 * libc, so there the stack is checked instead.
 */
INLINE bool follow_loader(struct thread *thread, void *regs, bool is_32_bit)
{
    u32 key = thread->identity.load;
    struct load *load = loads.lookup(&key);
    if (!load) {
        await_adoption(thread);
        return false;
    }
    bool by_loader = is_in_executable(call_site(regs, is_32_bit));
    if (thread->identity.loading == LOADING_MAPPED)
        return (!by_loader && !sets_up_libc(thread->call.code)) || has_started(load, is_32_bit);
    if (by_loader)
        look_for_program(thread, load, regs, is_32_bit);
    else
        thread->identity.loading = LOADING_NONE;
    return false;
}

/*
 * A pretend `struct file` for a thread's program, with only `f_path` valid. 0 if it is not known.
 */
INLINE u64 loaded_file(struct thread *thread)
{
    u32 key = thread->identity.load;
    struct load *load = loads.lookup(&key);
    if (!load || inode_of(load->dentry) != load->inode)
        return 0;
    return read64((u64)&load) - AT_FILE_MOUNT; /* the read converts the pointer to an integer */
}

/*
 * A program that is run as `ld.so PROGRAM`, for which the kernel sees only an exec of the loader.
 *
 * A loader is a shared object that was run with no interpreter, and its program is the first file
 * that it maps as code. The thread keeps the loader's profile until control leaves the loader,
 * which under ldd it never does.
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

/* By the `load` of a thread, which a child shares if it is born before its parent has moved on. */
BPF_TABLE("lru_hash", u32, struct load, loads, 2048);

/* Finds out whether the current thread runs a loader, at its first call. */
INLINE void examine_executable(struct thread *thread, bool narrow)
{
    thread->identity.loading = LOADING_NONE;
    if (!runs_shared_object(narrow))
        return;
    u32 key = thread->identity.load = current_tid();
    struct load load = {.arguments = read_user32(memory_field(AT_MM_STACK_START))};
    thread->identity.loading = LOADING_BEGUN;
    loads.update(&key, &load); /* if that fails, the next lookup does */
}

/* Takes the file for the program, if the loader's call has just mapped one as code. */
INLINE void look_for_program(struct thread *thread, struct load *load, void *regs, bool narrow)
{
    struct arguments arguments;
    u64 call = thread->call.code;
    if ((call != CODE_MMAP && call != CODE_MMAP2) || return_value(regs) < 0)
        return;
    read_arguments(&arguments, regs, narrow);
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
 * the stack: just below the arguments, or over those that the loader took for itself.
 */
INLINE bool has_started(struct load *load, bool narrow)
{
    u64 word = word_bytes(narrow),
        at = memory_field(AT_MM_STACK_START) - WORDS_BELOW_ARGUMENTS * word;
    u64 end = at + (WORDS_BELOW_ARGUMENTS + load->arguments) * word;
#pragma nounroll
    for (int i = 0; i < STACK_WORDS_SEARCHED && at < end; i++, at += word)
        if (read_user_word(at, narrow) - load->code < load->code_bytes)
            return true;
    return false;
}

/* Whether a call is one that glibc makes when its loader, not yet done, has it set itself up. */
INLINE bool sets_up_libc(u64 call)
{
    return call == CODE_PRLIMIT64 || call == CODE_UGETRLIMIT || call == CODE_GETRANDOM;
}

/*
 * Follows a call of a thread that may run a loader, and tells whether it is the program's first.
 * Where it was made tells that, even for a library's constructor; but musl's loader is also its
 * libc, and there only the stack does.
 */
INLINE bool follow_loader(struct thread *thread, void *regs, bool narrow)
{
    u32 key = thread->identity.load;
    struct load *load = loads.lookup(&key);
    if (!load) {
        leave_to_adoption(thread);
        return false;
    }
    bool by_loader = is_in_executable(call_site(regs, narrow));
    if (thread->identity.loading == LOADING_MAPPED)
        return (!by_loader && !sets_up_libc(thread->call.code)) || has_started(load, narrow);
    if (by_loader)
        look_for_program(thread, load, regs, narrow);
    else
        thread->identity.loading = LOADING_NONE;
    return false;
}

/* Stands for the file of a thread's program, but has only its `f_path`. 0 if that is not known. */
INLINE u64 loaded_file(struct thread *thread)
{
    u32 key = thread->identity.load;
    struct load *load = loads.lookup(&key);
    if (!load || inode_of(load->dentry) != load->inode)
        return 0;
    return read64((u64)&load) - AT_FILE_MOUNT; /* the read makes a number of the pointer */
}

/* Which profile a thread has. */
#pragma once
#include "profiles.h"
#include "../core/threads.h"

#define SUCCESSORS_FOLLOWED 8

/* By the ref of a deleted profile: the ref that its threads move on to. */
BPF_TABLE("lru_hash", u64, u64, successors, 4096);

/* Gives a thread a profile's ref, REF_EXCLUDED, or 0 for none. */
INLINE void assign_profile(struct thread *thread, u64 ref)
{
    thread->hot.budget = 0;
    thread->identity.excluded = ref == REF_EXCLUDED;
    thread->hot.ref = thread->identity.excluded ? 0 : ref;
}

/* Removes the profile of a thread whose program is unknown, until the daemon adopts the thread. */
INLINE void await_adoption(struct thread *thread)
{
    thread->identity.loading = LOADING_NONE;
    assign_profile(thread, 0);
}

/* The thread's profile, or its successor if the same file content was installed again. */
INLINE struct block *follow_profile(struct thread *thread)
{
#pragma nounroll
    for (int i = 0; i < SUCCESSORS_FOLLOWED; i++) {
        u64 ref = ONCE(thread->hot.ref);
        struct block *profile = find_profile(ref);
        if (profile)
            return profile;
        u64 *successor = ref ? successors.lookup(&ref) : NULL;
        if (!successor)
            break;
        thread->hot.ref = *successor;
    }
    return NULL;
}

/* Gives a thread the profile of an open file. `scratch` is the calling program's slot. */
INLINE void run_file(struct env *env, struct thread *thread, u64 file, enum scratch scratch)
{
    struct file_id id;
    struct file_event *event = scratch_event(scratch + OPTION(OPTION_COPY));
    if (!event)
        return;
    u64 dentry = backing_dentry(read64(file + AT_FILE_DENTRY));
    identify(&id, event, dentry);
    assign_profile(thread, ensure_profile(env, event, &id, file, dentry, scratch != SCRATCH_FORK));
}

/* Whether a path is env's. `#!/usr/bin/env python3` takes two execs to reach the interpreter. */
INLINE bool is_env(u64 name)
{
    union {
        char text[16];
        u64 words[2];
    } path = {};
    bpf_probe_read_kernel_str(path.text, sizeof(path.text), (void *)name);
    return (path.words[0] == 0x6e69622f7273752f &&
            path.words[1] == 0x766e652f) ||                         /* /usr/bin/env */
           (path.words[0] == 0x766e652f6e69622f && !path.words[1]); /* /bin/env */
}

/* The file whose profile the new program gets, or 0 if the thread keeps its current profile. */
INLINE u64 executed_file(struct env *env, struct thread *thread, u64 task, u64 bprm)
{
    u64 interpreter = read64(bprm + AT_BPRM_INTERP);
    bool script = interpreter != read64(bprm + AT_BPRM_FILENAME);
    thread->flags |= script ? THREAD_SCRIPT : 0;
    script &= env->control->identity.scripts;
    bool after_env = thread->identity.via_env;
    thread->identity.via_env = script && is_env(interpreter);
    if (after_env)
        return 0;
    if (script) {
        u64 file = dropped_script(task);
        if (file)
            return file;
        COUNT(env, scripts_missed);
        thread->identity.via_env = false;
    }
    return read64(bprm + AT_BPRM_FILE);
}

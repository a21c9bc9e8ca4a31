/*
 * From a file to its profile. A file that takes another's place inherits here, in the kernel, so
 * that its very first call is checked. The daemon then hashes it and has the last word.
 */
#pragma once
#include "identity.h"
#include "lifecycle.h"

INLINE u64 known_ref(struct file_id *id)
{
    u64 *ref = profiles.lookup(id);
    if (!ref)
        ref = excluded.lookup(id);
    return ref ? *ref : 0;
}

INLINE struct block *find_ancestor(struct lineage *lineage)
{
    u64 *ref = ancestors.lookup(&lineage->place);
    struct block *profile = ref ? find_profile(*ref) : NULL;
    if (profile)
        return profile;
    ref = lineage->inode ? ancestors.lookup(&lineage->inode) : NULL;
    return ref ? find_profile(*ref) : NULL;
}

INLINE void inherit(struct env *env, struct block *profile, struct block *parent)
{
    struct profile_head *to = &profile->head, *from = &parent->head;
    to->parent = from->ref;
    to->response = from->response;
    to->exposed = from->exposed;
    bool looks_same = to->file.size == from->file.size && to->file.mtime == from->file.mtime;
    if (!env->control->inherit && !looks_same)
        return;
    if (!clone_sets(env, profile, parent)) {
        clear_sets(profile);
        return;
    }
    to->inherited = true;
    to->status = from->status;
    to->count = from->count;
    to->train_count = from->train_count;
    to->last_mod = from->last_mod;
    to->anomalies = from->anomalies;
    to->limit_progress = from->limit_progress;
    to->execs = from->execs;
    to->due = from->due;
    to->normal_at = from->normal_at;
    to->normal_count = from->normal_count;
}

/* If another CPU wins the race to create it, the daemon collects the profile made here. */
INLINE u64 create_profile(struct env *env, struct file_id *id, u64 dentry, struct block *parent)
{
    struct control *control = env->control;
    u64 held = fetch_add(&control->profiles_created, 1) + control->profile_offset;
    u32 index = held < control->max_profiles ? take_block(env) : 0;
    struct block *profile = index ? block_at(index) : NULL;
    if (!profile) {
        ADD(control->profiles_created, -1);
        COUNT(env, profiles_refused);
        return 0;
    }
    u64 ref = fetch_add(&control->serials, 2) << 32 | index;
    profile->head.file = *id;
    bpf_probe_read_kernel_str(profile->head.name, sizeof(profile->head.name),
                              (void *)read64(dentry + AT_DENTRY_NAME));
    if (parent)
        inherit(env, profile, parent);
    profile->head.stamp = ref >> 32 << 32;
    ONCE(profile->head.ref) = ref;
    long error = profiles.insert(id, &ref);
    if (error && error != -EEXIST)
        COUNT(env, profiles_refused);
    return known_ref(id);
}

/* If the event is lost, the file's next exec sends it again. */
INLINE void announce(struct env *env, struct file_event *event, struct block *profile, u64 file)
{
    u32 inner_length = event->head.text_length;
    begin_event(&event->head, EVENT_FILE, profile->head.ref);
    event->head.text_length = event->inner_length = inner_length;
    append_path(event, sizeof(event->text), read64(file + AT_FILE_DENTRY),
                read64(file + AT_FILE_MOUNT) - AT_MOUNT_VFSMOUNT);
    u64 size = __builtin_offsetof(struct file_event, text) + ONCE(event->head.text_length);
    OPAQUE(size);
    if (size > sizeof(*event) || notice_buffer.perf_submit(env->ctx, event, size))
        COUNT(env, notices_lost);
    else
        profile->head.announced = event->ctime;
}

INLINE void leave_trail(struct env *env, struct lineage *lineage, u64 ref)
{
    if (ancestors.update(&lineage->place, &ref) ||
        (lineage->inode && ancestors.update(&lineage->inode, &ref)))
        COUNT(env, lineage_refused);
}

/*
 * The ref for an open file: a profile's, REF_EXCLUDED, or 0 if there is no room. Files that have no
 * name when they are executed share one profile, with an id of all zeros, as they come without end.
 */
INLINE u64 enrol(struct env *env, struct file_event *event, struct file_id *id, u64 file,
                 u64 dentry, bool at_exec)
{
    u64 inode = inode_of(dentry), ref = known_ref(id);
    bool named = read32(inode + AT_INODE_LINKS);
    event->ctime = named ? inode_time(inode + AT_INODE_CTIME, inode + AT_INODE_CTIME_NS) | 1 : 1;
    if (!ref && !named && at_exec) {
        __builtin_memset(id, 0, sizeof(*id));
        ref = known_ref(id);
    }
    struct block *profile = find_profile(ref);
    if (ref == REF_EXCLUDED || (profile && (!named || profile->head.announced == event->ctime)))
        return ref;

    trace_lineage(env, event, id, dentry);
    if (!profile) {
        ref = create_profile(env, id, dentry, named ? find_ancestor(&event->lineage) : NULL);
        profile = find_profile(ref);
        if (!profile)
            return 0;
    }
    if (named)
        leave_trail(env, &event->lineage, ref);
    announce(env, event, profile, file);
    return ref;
}

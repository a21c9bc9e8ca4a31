/*
 * Finding or creating a file's profile. A file that replaces another inherits its profile here, in
 * the kernel, so that its very first call is checked. The daemon then hashes the file and makes the
 * final decision.
 */
#pragma once
#include "../detect/lifecycle.h"
#include "aliases.h"

/*
 * `profiles` maps a file to its ref. `excluded` maps a file to the hash of the path at which it is
 * excluded. `ancestors` maps either key of a lineage to a ref.
 */
BPF_F_TABLE("hash", struct file_id, u64, profiles, SIZED_AT_LOAD, BPF_F_NO_PREALLOC);
BPF_TABLE("lru_hash", struct file_id, u64, excluded, 4096);
BPF_TABLE("lru_hash", u64, u64, ancestors, SIZED_AT_LOAD);

/* The ref of a file's profile, REF_EXCLUDED, or 0 for a file that is new. */
INLINE u64 known_ref(struct file_id *id)
{
    u64 *ref = profiles.lookup(id);
    if (ref)
        return *ref;
    return excluded.lookup(id) ? REF_EXCLUDED : 0;
}

/* The profile of the file that last had this path, or else this inode, or else this launch name. */
INLINE struct block *find_ancestor(struct file_event *event)
{
    struct lineage *lineage = &event->lineage;
    u64 *ref = ancestors.lookup(&lineage->place);
    struct block *profile = ref ? find_profile(*ref) : NULL;
    if (profile)
        return profile;
    ref = lineage->inode ? ancestors.lookup(&lineage->inode) : NULL;
    profile = ref ? find_profile(*ref) : NULL;
    return profile ? profile : aliased_profile(event);
}

INLINE void inherit(struct env *env, struct block *profile, struct block *parent)
{
    struct profile_head *to = &profile->head, *from = &parent->head;
    to->parent = from->ref;
    to->response = from->response;
    to->may_respond = from->may_respond;
    bool looks_same = to->file.size == from->file.size && to->file.mtime == from->file.mtime;
    if (!env->control->identity.inherit && !looks_same)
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

/*
 * Creates a profile, and returns the file's ref. If another CPU was first, the daemon frees the
 * spare profile. Past `max_profiles` the file goes unwatched, and counts in profiles_refused. But
 * the successor of a normal or locked profile is still created, and the daemon then makes room.
 */
INLINE u64 create_profile(struct env *env, struct file_id *id, u64 dentry, struct block *parent)
{
    struct control *control = env->control;
    u64 held = fetch_add(&control->identity.profiles_created, 1) + control->identity.profile_offset;
    u64 most = control->identity.max_profiles;
    if (parent && is_testing(parent->head.status))
        most *= 2;
    u32 index = held < most ? take_block(env) : 0;
    struct block *profile = index ? block_at(index) : NULL;
    if (!profile) {
        ADD(control->identity.profiles_created, -1);
        COUNT(env, profiles_refused);
        return 0;
    }
    u64 ref = fetch_add(&control->identity.serials, 2) << 32 | index;
    profile->head.file = *id;
    bpf_probe_read_kernel_str(profile->head.name, sizeof(profile->head.name),
                              (void *)read64(dentry + AT_DENTRY_NAME));
    if (parent)
        inherit(env, profile, parent);
    profile->head.stamp = ref >> 32 << 32;
    /*
     * The daemon finds a profile by the ref in its block, so that goes last. Other CPUs get the ref
     * from a hash map, which publishes it behind a barrier, and read the block at its address.
     */
    keep_order();
    ONCE(profile->head.ref) = ref;
    long error = profiles.insert(id, &ref);
    if (error && error != -EEXIST)
        COUNT(env, profiles_refused);
    return known_ref(id);
}

/* Detaches a profile from its file, and invalidates its ref. The daemon frees its blocks. */
INLINE void discard_profile(struct block *profile)
{
    struct file_id id = profile->head.file;
    u64 *ref = profiles.lookup(&id);
    if (ref && *ref == profile->head.ref)
        profiles.delete(&id);
    profile->head.ref = 0;
}

/* Tells the daemon where a file is, and returns whether that was sent. */
INLINE bool announce(struct env *env, struct file_event *event, u64 ref, u64 file)
{
    u32 inner_length = event->head.text_length;
    begin_event(&event->head, EVENT_FILE, ref);
    event->head.text_length = event->inner_end = inner_length;
    append_name(&event->head, event->text[0], sizeof(event->text), (u64)event->launch.text);
    event->name_end = event->head.text_length;
    struct walk walk = {.dentry = read64(file + AT_FILE_DENTRY),
                        .mount = read64(file + AT_FILE_MOUNT) - AT_MOUNT_VFSMOUNT};
    append_path(event, sizeof(event->text), &walk);
    u64 size = __builtin_offsetof(struct file_event, text) + ONCE(event->head.text_length);
    OPAQUE(size);
    if (size > sizeof(*event) || notice_buffer.perf_submit(env->ctx, event, size)) {
        COUNT(env, notices_lost);
        return false;
    }
    names_announced.update(&event->launch, &event->head.ref);
    return true;
}

/* Makes a profile the parent of the next new file with this lineage. */
INLINE void record_lineage(struct env *env, struct lineage *lineage, u64 ref)
{
    if (ancestors.update(&lineage->place, &ref) ||
        (lineage->inode && ancestors.update(&lineage->inode, &ref)))
        COUNT(env, lineage_refused);
}

/*
 * The ref for an open file: a profile's, REF_EXCLUDED, or 0 if there is no room. Files that have no
 * name when they are executed share one profile, with an id of all zeros, since there is no limit
 * to their number.
 */
INLINE u64 ensure_profile(struct env *env, struct file_event *event, struct file_id *id, u64 file,
                          u64 dentry, bool at_exec)
{
    u64 inode = inode_of(dentry), ref = known_ref(id);
    bool named = read32(inode + AT_INODE_LINKS);
    /* Made odd, since 0 in `announced` means that the file must be announced again. */
    event->ctime =
        named ? inode_time(inode + AT_INODE_CTIME, inode + AT_INODE_CTIME_NS) | 1 : CTIME_DELETED;
    if (!ref && !named && at_exec) {
        __builtin_memset(id, 0, sizeof(*id));
        ref = known_ref(id);
    }
    struct block *profile = find_profile(ref);
    if (!named && (profile || ref == REF_EXCLUDED))
        return ref;
    if (profile && profile->head.announced == event->ctime && !is_new_name(event, ref))
        return ref;

    compute_lineage(env, event, id, dentry);
    u64 *excluded_at = profile ? NULL : excluded.lookup(id);
    if (excluded_at && *excluded_at == event->lineage.place) {
        ref = REF_EXCLUDED;
        if (!is_new_name(event, ref)) /* a new name may have led to a checked program before */
            return ref;
    } else if (!profile) {
        ref = create_profile(env, id, dentry, named ? find_ancestor(event) : NULL);
        profile = find_profile(ref);
        if (!profile)
            return 0;
    }
    if (profile && named)
        record_lineage(env, &event->lineage, ref);
    if (announce(env, event, ref, file) && profile) /* if that fails, it is sent at the next exec */
        profile->head.announced = event->ctime;
    return ref;
}

/*
 * Building the event of an access. A program begins it, and then sets its object:
 *
 *     begin_access() -> describe_file() -> write_object_path() -> is_first_sighting()
 *                    -> set_object() --------------------------->
 */
#pragma once
#include "bursts.h"
#include "paths.h"
#include "sightings.h"

#define MINOR_BITS 20
#define SUFFIX_BYTES 16

AS_BYTES(access_event);
BPF_PERCPU_ARRAY(access_scratch, struct access_event_bytes, SCRATCH_SLOTS);
/* Maps a call's code to its enum call_class and its detail. All are 0 while baselines are off. */
BPF_F_TABLE("array", u32, u64, access_calls, CALL_CODES, MAPPED);
/* Maps a whole file name (with its NUL), or a prefix of one, to its bits of enum role. */
BPF_LPM_TRIE(roles, struct role_key, u32, 1024);

INLINE u64 access_call(u32 code)
{
    u64 *entry = access_calls.lookup(&code);
    return entry ? *entry : 0;
}

/* Whether a call failed for lack of permission. A call on a missing file is not an access. */
INLINE bool is_refusal(s64 result)
{
    return result == -EPERM || result == -EACCES || result == -EROFS || result == -ETXTBSY;
}

INLINE u32 credential(u64 field)
{
    return read32(read64(bpf_get_current_task() + AT_TASK_CRED) + field);
}

INLINE struct access_event *current_access(u32 scratch)
{
    return (struct access_event *)access_scratch.lookup(&scratch);
}

/* Initialises an event for a new access by the current task. */
INLINE void reset_access(struct access_event *event, u32 origin, u32 kind)
{
    __builtin_memset(&event->facts, 0, sizeof(event->facts));
    event->facts.kind = kind;
    event->facts.user = credential(AT_CRED_FSUID);
    event->origin = origin;
    event->file_key = event->siblings.tag = event->path.leaf = event->head.text_length = 0;
    event->refusal = event->named_call = event->roles = event->ignore_siblings = event->is_script =
        0;
    event->by_ring = event->target_size = event->next_stage = 0;
    event->created = event->exclusive = false;
    event->file_id = event->burst_files = 0;
    event->burst = NO_BURST;
}

/* Whether a thread is one of root's container runtimes, whose accesses are not reported. */
INLINE bool is_root_runtime(struct thread *thread)
{
    return thread->access.runtime >= RUNTIME_ENGINE;
}

/* Whether a program such as sudo is at work in a login. Its reads and new IDs are no one's act. */
INLINE bool is_authenticating(struct thread *thread, struct origin *origin)
{
    return origin->policy.is_login && thread->access.helper == HELPER_AUTHENTICATOR;
}

/*
 * Begins a new access for a thread, or returns NULL if the access is not checked. `scratch` is the
 * calling program's scratch slot.
 */
INLINE struct access_event *begin_access(struct env *env, u32 scratch, struct thread *thread,
                                         u32 kind)
{
    u32 index = ONCE(thread->hot.origin);
    struct origin *origin = origin_at(index);
    if (!env->control->access.enabled || !origin || is_unchecked(origin, kind))
        return NULL;
    if (is_root_runtime(thread) || (kind == KIND_READ && is_authenticating(thread, origin)))
        return NULL;
    if (index == ORIGIN_UNKNOWN) {
        COUNT(env, accesses_unplaced); /* which also asks the daemon to adopt it */
        return NULL;
    }
    struct access_event *event = current_access(scratch);
    if (!event)
        return NULL;
    reset_access(event, index, kind);
    event->facts.by_interpreter =
        (thread->access.helper == HELPER_INTERPRETER) & (kind == KIND_READ);
    return event;
}

/* Sets the object of an access to a text from kernel memory that is not a path. */
INLINE void set_object(struct access_event *event, enum form form, void *text, u64 length)
{
    length %= NAME_BYTES;
    event->facts.form = form;
    event->head.text_length = length;
    bpf_probe_read_kernel(event->text, length, text);
}

INLINE void set_privilege(struct access_event *event, u8 privilege)
{
    event->facts.form = FORM_PRIVILEGE;
    event->head.text_length = 1;
    event->text[0] = privilege;
}

INLINE u16 mode_of(u64 inode)
{
    return read32(inode + AT_INODE_MODE);
}

/*
 * Makes a file the object of an access; `mount` is a `struct mount`. False if it is in no file
 * system and is not code, such as a pipe that was opened through /proc.
 */
INLINE bool describe_file(struct access_event *event, u64 mount, u64 dentry)
{
    struct facts *facts = &event->facts;
    u64 inode = inode_of(dentry), parent = read64(dentry + AT_DENTRY_PARENT);
    facts->mode = mode_of(inode);
    facts->owner = read32(inode + AT_INODE_OWNER);
    facts->deleted = inode && !read32(inode + AT_INODE_LINKS);
    facts->shared_folder = (mode_of(inode_of(parent)) & S_IWOTH) != 0;
    begin_path(&event->path, mount, dentry);
    if (parent != dentry || dentry == read64(mount + AT_MOUNT_ROOT))
        return true;
    facts->shared_folder = false;
    facts->memfd = facts->deleted;
    return facts->kind <= KIND_LOAD ||
           read32(read64(dentry + AT_DENTRY_SB) + AT_SB_DEVICE) >> MINOR_BITS;
}

INLINE bool describe_open_file(struct access_event *event, u64 file)
{
    return describe_file(event, read64(file + AT_FILE_MOUNT) - AT_MOUNT_VFSMOUNT,
                         read64(file + AT_FILE_DENTRY));
}

INLINE char *last_name(struct access_event *event)
{
    return event->text + (ONCE(event->head.text_length) - event->path.leaf) % OBJECT_BYTES;
}

/* Writes the path of the file from describe_file() as the event's text, and looks up its roles. */
INLINE void write_object_path(struct access_event *event)
{
    finish_path(&event->path);
    u64 length = copy_path(event->text, OBJECT_BYTES, &event->path);
    event->head.text_length = length;
    event->text[length] = 0;
    event->facts.cut = event->path.cut;

    struct role_key key = {.bits = 8 * ROLE_NAME_BYTES};
    bpf_probe_read_kernel_str(key.name, sizeof(key.name), last_name(event));
    u32 *found = roles.lookup(&key);
    event->roles = found ? *found : 0;
}

INLINE bool has_role(struct access_event *event, enum role role)
{
    return ONCE(event->roles) >> role & 1;
}

/*
 * Adds at most `most` bytes of a text to a hash. Both are in a map. The text is read in whole
 * words, so it needs spare bytes after its end.
 */
INLINE void hash_bytes(u64 *hash, char *text, u32 from, u32 length, u32 most)
{
#pragma nounroll
    for (u32 done = 0; done < most; done += sizeof(u64)) {
        u64 at = from + done, left = (u64)length - done;
        OPAQUE(at);
        OPAQUE(left); /* or the verifier would track a separate state for each length */
        if ((s64)left <= 0)
            return;
        u64 word = *(u64 *)(text + at % OBJECT_BYTES);
        u64 short_by = (sizeof(u64) - left) & (s64)(left - sizeof(u64)) >> 63;
        ONCE(*hash) = hash_in(ONCE(*hash), word << 8 * short_by);
    }
}

/* A hash of what follows the last dot near the end of the event's last name; 0 if there is none. */
INLINE u64 hash_suffix(struct access_event *event)
{
    u64 hash = 1;
#pragma nounroll
    for (u32 back = 1; back <= SUFFIX_BYTES && back <= ONCE(event->path.leaf); back++) {
        char letter = event->text[(ONCE(event->head.text_length) - back) % OBJECT_BYTES];
        if (letter == '.')
            return hash;
        hash = hash_in(hash, letter);
    }
    return 0;
}

/*
 * Counts an access in its burst, and returns whether it is to be sent: if it is missing from the
 * cache, or has taken its burst to a new level. If so, this chooses its cache entries (marks) but
 * does not write them yet.
 */
INLINE bool is_first_sighting(struct access_event *event, struct origin *origin)
{
    u64 salt = origin->policy.salt, *facts = (u64 *)&event->facts;
    u32 folder = ONCE(event->head.text_length) - ONCE(event->path.leaf);
    event->hash = salt;
    hash_bytes(&event->hash, event->text, 0, folder, OBJECT_BYTES);
    ONCE(event->siblings.tag) = ONCE(event->hash);
    ONCE(event->siblings.tag) = hash_in(~ONCE(event->siblings.tag), hash_suffix(event));
    hash_bytes(&event->hash, event->text, ONCE(event->head.text_length) - ONCE(event->path.leaf),
               ONCE(event->path.leaf), NAME_BYTES);
    ONCE(event->hash) = hash_in(ONCE(event->hash), event->head.text_length);
    if (event->burst != NO_BURST && (origin->policy.is_login || !is_data(event)))
        ONCE(event->burst) = NO_BURST;
    if (ONCE(event->burst) != NO_BURST)
        count_in_burst(event, origin, ONCE(event->hash));

    u64 of_facts = hash_in(hash_in(hash_in(hash_in(salt, facts[0]), facts[1]), facts[2]), facts[3]);
    u64 key = hash_in(ONCE(event->hash), of_facts);
    u64 siblings_key = hash_in(ONCE(event->siblings.tag), of_facts);
    u64 *seen = event->refusal ? NULL : find_sighting(salt, key);
    if (seen && ONCE(event->burst_files)) {
        *seen = 0;
        seen = NULL;
    }
    if (seen && count_repeat(seen))
        return false;
    bool has_siblings = event->path.leaf && !event->ignore_siblings && !event->refusal &&
                        !event->facts.cut && !has_role(event, ROLE_GUARDED);
    if (seen || (has_siblings && !ONCE(event->burst_files) && find_sighting(salt, siblings_key))) {
        /* Let the fast path take the next access to this file. */
        remember_addresses(salt, event->file_key, ONCE(event->burst) != NO_BURST);
        return false;
    }
    event->siblings.tag = 0;
    if (has_siblings)
        choose_mark(&event->siblings, salt, siblings_key);
    choose_mark(&event->mark, salt, key);
    return true;
}

/* Calls that name a file and leave no descriptor, and opens and execs that were refused. */
#pragma once
#include "entered_names.h"
#include "files.h"
#include "../kernel/lookup.h"

#define O_ACCMODE 0x3
#define O_CREAT 0x40
#define O_PATH 0x200000
#define OPEN_HOW_RESOLVE 16 /* its offset in a `struct open_how` */
#define RESOLVE_IN_ROOT 0x10
#define AT_SYMLINK_NOFOLLOW 0x100
#define AT_REMOVEDIR 0x200
#define AT_SYMLINK_FOLLOW 0x400
#define RENAME_EXCHANGE 0x2

/*
 * A "reading" is one name to look up. Each name of a call can have two: its text at the call's
 * return, and its text at entry.
 */
#define READINGS (2 * NAMES_IN_A_CALL)

/* What a call did, or tried to do, with one of its names. */
struct name_use {
    s32 folder;
    u8 lookup_flags;
    u8 made_folder;
    u8 removed;
    u8 no_folder;
    u8 emptied;
    u8 moved_in;
    u8 burst;  /* an enum burst_sort, or NO_BURST */
    u8 linked; /* this is the existing file that link() gave a second name */
};

/* The file names of the current call. They are looked up one at a time, in `lookup`. */
struct call_names {
    struct name_use uses[NAMES_IN_A_CALL];
    u8 kind;
    u8 refused;
    u8 waiting;     /* a bit for each reading that is still to be looked up */
    u8 current;     /* the reading that is being looked up */
    u8 spare_calls; /* tail calls that are not reserved for a reading */
    u64 target;     /* the address of a new link's target, or 0 */
    struct entered_name entered[NAMES_IN_A_CALL];
    char texts[NAMES_IN_A_CALL][PATH_BYTES];
    struct lookup lookup;
};

AS_BYTES(call_names);
BPF_PERCPU_ARRAY(names_scratch, struct call_names_bytes, 1);

INLINE struct call_names *current_names(void)
{
    u32 only = 0;
    return (struct call_names *)names_scratch.lookup(&only);
}

INLINE u32 kind_of_refused_open(u64 flags)
{
    if (flags & O_PATH)
        return NO_ACCESS;
    return flags & (O_ACCMODE | O_CREAT | O_TRUNC) ? KIND_WRITE : KIND_READ;
}

/* Works out the kind of a call's accesses, and how it used each name. */
INLINE void read_uses(struct call_names *names, u8 act, u64 flags)
{
    struct name_use *target = &names->uses[0], *source = &names->uses[1];
    __builtin_memset(names->uses, 0, sizeof(names->uses));
    names->kind = act == ACT_RUN ? KIND_RUN : KIND_WRITE;
    target->burst = source->burst = NO_BURST;
    switch (act) {
    case ACT_TRUNCATE:
        target->lookup_flags = LOOKUP_FOLLOW;
        target->emptied = !flags;
        target->burst = BURST_REWRITE;
        break;
    case ACT_CHANGE:
    case ACT_RUN:
        target->lookup_flags = flags & AT_SYMLINK_NOFOLLOW ? 0 : LOOKUP_FOLLOW;
        break;
    case ACT_CHANGE_NAME:
        target->no_folder = names->refused;
        break;
    case ACT_MAKE_FOLDER:
        target->made_folder = !names->refused;
        break;
    case ACT_REMOVE:
        target->no_folder = !(flags & AT_REMOVEDIR);
        target->burst = BURST_REMOVE;
        __attribute__((fallthrough));
    case ACT_REMOVE_FOLDER:
        target->removed = !names->refused;
        break;
    case ACT_RENAME:
        source->removed = !names->refused && !(flags & RENAME_EXCHANGE);
        source->moved_in = flags & RENAME_EXCHANGE ? true : false;
        source->burst = BURST_RENAME;
        target->moved_in = true;
        target->burst = BURST_REWRITE; /* it may have replaced a file */
        break;
    case ACT_LINK:
        source->lookup_flags = flags & AT_SYMLINK_FOLLOW ? LOOKUP_FOLLOW : 0;
        source->linked = target->no_folder = true;
        break;
    case ACT_OPEN_HOW:
        if (read_user32(flags + OPEN_HOW_RESOLVE) & RESOLVE_IN_ROOT)
            target->lookup_flags = LOOKUP_IN_ROOT;
        flags = read_user32(flags);
        __attribute__((fallthrough));
    case ACT_OPEN:
        if (!(flags & O_NOFOLLOW) && (flags & (O_CREAT | O_EXCL)) != (O_CREAT | O_EXCL))
            target->lookup_flags |= LOOKUP_FOLLOW;
        names->kind = kind_of_refused_open(flags);
        target->no_folder = names->kind == KIND_WRITE;
    }
}

/* Copies into an access what the call did with the name. */
INLINE void copy_use_to_event(struct access_event *event, struct call_names *names,
                              struct name_use *use)
{
    struct facts *facts = &event->facts;
    event->burst = use->burst;
    facts->emptied = use->emptied;
    facts->moved_in = use->moved_in;
    facts->refused = names->refused;
    facts->made_folder = use->made_folder;
    facts->removed = use->removed;
    facts->no_folder = use->no_folder;
}

/*
 * After a rename the old name is gone, so its file type is copied from the new name, which is
 * looked up first.
 */
INLINE void copy_type_to_old_name(struct call_names *names, u16 mode)
{
    if (!names->current)
        names->uses[1].no_folder = mode && (mode & S_IFMT) != S_IFDIR;
}

/* Reads one name of a call, and queues it for a lookup. If it changed since entry, queues both. */
INLINE void read_name(struct env *env, struct call_names *names, int which, u64 address)
{
    struct entered_name *entered = &names->entered[which];
    char *text = names->texts[which];
    text[0] = 0; /* a call with no name acts on its descriptor */
    if (!address || read_user_text(text, PATH_BYTES, address) > 0)
        names->waiting |= 1 << which;
    else
        COUNT(env, accesses_missed);
    if (entered->size <= 0 || entered->address != address || !differs_from_entered(entered, text))
        return;
    COUNT(env, names_in_doubt);
    if (ONCE(entered->size) < ENTERED_BYTES)
        names->waiting |= 1 << (NAMES_IN_A_CALL + which);
}

/* Begins the lookup of the next queued reading. */
INLINE void begin_next_reading(struct call_names *names)
{
    u64 waiting = ONCE(names->waiting), first = waiting & -waiting;
    names->waiting = waiting - first;
    ONCE(names->current) = (first >> 1) - (first >> 3); /* 1, 2, 4, 8 to 0, 1, 2, 3 */
    u64 which = ONCE(names->current) % NAMES_IN_A_CALL;
    if (ONCE(names->current) < NAMES_IN_A_CALL)
        read_kernel_name(&names->lookup, (u64)names->texts[which]);
    else
        read_kernel_name(&names->lookup, (u64)names->entered[which].text);
    struct name_use *use = &names->uses[ONCE(names->current) % NAMES_IN_A_CALL];
    begin_lookup(&names->lookup, path_of_descriptor(use->folder), use->lookup_flags);
}

/* Ends a path with the part of the name that was not looked up, truncated if necessary. */
INLINE void end_path_with_remainder(struct path_text *path, struct lookup *lookup)
{
    u64 end = ONCE(lookup->end), length = end - ONCE(lookup->at);
    bpf_probe_read_kernel(path->text, OBJECT_BYTES, lookup_text(lookup, end - OBJECT_BYTES));
    ONCE(path->start) = length < OBJECT_BYTES ? OBJECT_BYTES - 1 - length : 0;
    path->text[ONCE(path->start) % OBJECT_BYTES] = '/';
    path->leaf = lookup->outcome == LOOKUP_ABSENT ? length % NAME_BYTES : 0;
}

/*
 * Makes the result of a lookup the object of an access, and writes its path. False if there is
 * nothing to report. If the kernel got further than the lookup did, the path is marked as cut: the
 * file may be anywhere, so no pattern for the folder that was reached should cover it.
 */
INLINE bool write_lookup_path(struct env *env, struct access_event *event, struct lookup *lookup)
{
    struct facts *facts = &event->facts;
    if (!describe_file(event, lookup->mount, lookup->dentry))
        return false;
    if (ONCE(lookup->outcome) != LOOKUP_FOUND) {
        facts->shared_folder = lookup->outcome == LOOKUP_ABSENT && facts->mode & S_IWOTH;
        facts->mode = facts->owner = facts->deleted = 0;
        end_path_with_remainder(&event->path, lookup);
    }
    write_object_path(event);
    if (ONCE(lookup->outcome) != LOOKUP_UNSURE)
        return true;
    event->ignore_siblings = true;
    if (!facts->refused || !ONCE(event->path.start)) {
        facts->cut = true;
        COUNT(env, names_in_doubt);
    }
    return true;
}

/* Appends a new link's target after the link's own path, if the event has room. */
INLINE void add_target(struct access_event *event, struct call_names *names)
{
    u64 length = ONCE(event->head.text_length);
    if (!names->target || names->current % NAMES_IN_A_CALL || length > OBJECT_BYTES - TARGET_BYTES)
        return;
    long size = bpf_probe_read_user_str(event->text + length, TARGET_BYTES, (void *)names->target);
    event->target_size = size > 0 ? size : 0;
}

/* Whether the file that was found is in no folder, like one created with O_TMPFILE. */
INLINE bool is_nameless(struct lookup *lookup)
{
    return lookup->outcome == LOOKUP_FOUND && !read64(lookup->dentry + AT_DENTRY_CHAIN_BACK);
}

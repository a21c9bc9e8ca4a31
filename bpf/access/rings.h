/*
 * Accesses through io_uring. A request has its names only until it runs, and its result only
 * afterwards, so it is copied at submission and kept until completion. A request that asks for no
 * completion, or that cannot be kept, is reported at submission, as if it had succeeded.
 */
#pragma once
#include "sockets.h"
#include "../kernel/rings.h"

/*
 * The limit for the whole host. A further request, or one with a longer name, is reported at
 * submission instead.
 */
#define KEPT_REQUESTS 4096
#define KEPT_NAME_BYTES 384
#define THREADS_SEARCHED 32
#define O_TMPFILE 0x400000
#define ENXIO 6
#define EINVAL 22
#define ENFILE 23
#define ECANCELED 125

/* The index of an extra reading that an open has: the file that it actually opened. */
#define READING_OF_FILE NAMES_IN_A_CALL

/* All that identifies a request in the tracepoint for an overflow of the completion queue. */
struct request_tag {
    u64 ring;
    u64 user_data;
};

struct tagged_requests {
    u64 last;
    u64 count;
};

struct request {
    struct socket_use use; /* its `result` is used for every kind of request */
    struct request_tag tag;
    u64 starts[NAMES_IN_A_CALL][2]; /* the `struct path` of each name's folder, at submission */
    s32 folders[NAMES_IN_A_CALL];
    u64 flags; /* as in the system call for its `act` */
    u64 file;  /* the `struct file` that it opened */
    u32 slot;  /* the slot of the ring's file table that an open fills, from 1 */
    u32 pid;
    u8 opcode;
    u8 act;
    u8 readings; /* a bit for each name */
    u8 in_root;
    u8 is_chained; /* it runs only after the request before it */
    u8 is_long;    /* `texts` has no room for its names */
    u8 has_run;
    char texts[NAMES_IN_A_CALL][KEPT_NAME_BYTES] __attribute__((aligned(8)));
};

struct ring_work {
    u64 task; /* the task that last ran the hook that owns this scratch space */
    struct request request;
    struct call_names names;
};

AS_BYTES(request);
AS_BYTES(ring_work);
BPF_F_TABLE("hash", u64, struct request_bytes, kept_requests, KEPT_REQUESTS, BPF_F_NO_PREALLOC);
BPF_F_TABLE("hash", struct request_tag, struct tagged_requests, request_tags, KEPT_REQUESTS,
            BPF_F_NO_PREALLOC);
BPF_PERCPU_ARRAY(ring_scratch, struct ring_work_bytes, RING_HOOKS);

/* The entry of the current thread. An io_uring worker has none, and uses another thread's. */
INLINE struct thread *thread_of_request(void)
{
    u64 task = bpf_get_current_task();
    struct thread *thread = find_thread(current_tid());
    if (thread || !(read32(task + AT_TASK_FLAGS) & PF_IO_WORKER))
        return thread;
    u64 head = read64(task + AT_TASK_SIGNAL) + AT_SIGNAL_THREADS, node = read64(head);
#pragma nounroll
    for (int i = 0; i < THREADS_SEARCHED && node != head; i++, node = read64(node)) {
        thread = find_thread(read32(node - AT_TASK_THREAD_NODE + AT_TASK_PID));
        if (thread)
            return thread;
    }
    return NULL;
}

/* The offsets of an operation's names, folders and flags in its request. 0 for a missing field. */
struct name_fields {
    u16 names[NAMES_IN_A_CALL];
    u16 folders[NAMES_IN_A_CALL];
    u16 flags;
    u16 act;
};

INLINE struct name_fields fields_of(u8 opcode)
{
    typedef struct name_fields fields;
    switch (opcode) {
    case OP_OPENAT:
    case OP_OPENAT2:
        return (fields){{AT_OPEN_NAME}, {AT_OPEN_FOLDER}, AT_OPEN_FLAGS, ACT_OPEN};
    case OP_UNLINKAT:
        return (fields){{AT_UNLINK_NAME}, {AT_UNLINK_FOLDER}, AT_UNLINK_FLAGS, ACT_REMOVE};
    case OP_MKDIRAT:
        return (fields){{AT_MKDIR_NAME}, {AT_MKDIR_FOLDER}, 0, ACT_MAKE_FOLDER};
    case OP_SYMLINKAT:
        return (fields){{AT_LINK_NAME}, {AT_LINK_FOLDER}, 0, ACT_CHANGE_NAME};
    case OP_LINKAT:
        return (fields){{AT_LINK_NAME, AT_LINK_OLD_NAME},
                        {AT_LINK_FOLDER, AT_LINK_OLD_FOLDER},
                        AT_LINK_FLAGS,
                        ACT_LINK};
    case OP_RENAMEAT:
        return (fields){{AT_RENAME_NAME, AT_RENAME_OLD_NAME},
                        {AT_RENAME_FOLDER, AT_RENAME_OLD_FOLDER},
                        AT_RENAME_FLAGS,
                        ACT_RENAME};
    default:
        return (fields){{opcode == OP_SETXATTR ? AT_XATTR_NAME : 0}, {0}, 0, ACT_CHANGE};
    }
}

/* Sets the folder that a name is relative to, if there is a `struct path` at that address. */
INLINE void start_from(struct request *request, int which, u64 path)
{
    if (read64(path + AT_PATH_DENTRY))
        bpf_probe_read_kernel(request->starts[which], sizeof(request->starts[0]), (void *)path);
}

/* Copies the fields of the NAMING_OPS request at the address `from`. */
INLINE void read_naming_request(struct ring_work *work, u64 from)
{
    struct request *request = &work->request;
    struct name_fields fields = fields_of(request->opcode);
    request->act = fields.act;
    request->flags = fields.flags ? read32(from + fields.flags) : 0;
    request->readings = fields.names[1] ? 3 : 1;
    if (fields.act == ACT_OPEN) {
        request->slot = read32(from + AT_OPEN_SLOT);
        request->in_root = (read32(from + AT_OPEN_RESOLVE) & RESOLVE_IN_ROOT) != 0;
    }
#pragma unroll
    for (int which = 0; which < NAMES_IN_A_CALL; which++) {
        char *text = work->names.texts[which];
        text[0] = 0;
        if (fields.names[which]) {
            u64 name = read64(read64(from + fields.names[which]) + AT_FILENAME_TEXT);
            long size = bpf_probe_read_kernel_str(text, PATH_BYTES, (void *)name);
            request->is_long |= size > KEPT_NAME_BYTES;
        }
        bpf_probe_read_kernel_str(request->texts[which], KEPT_NAME_BYTES, text);
        request->folders[which] =
            fields.folders[which] ? read32(from + fields.folders[which]) : AT_FDCWD;
        if (ONCE(request->opcode) == OP_FSETXATTR)
            start_from(request, which, file_to_use(from) + AT_FILE_PATH);
        else
            start_from(request, which, path_of_descriptor(request->folders[which]));
    }
}

/* Copies the fields of a SOCKET_OPS request. False if its socket address cannot be read. */
INLINE bool read_socket_request(struct request *request, u64 from, struct address_source *source)
{
    struct socket_use *use = &request->use;
    use->call = request->opcode == OP_BIND      ? SOCKET_CALL_BIND
                : request->opcode == OP_LISTEN  ? SOCKET_CALL_LISTEN
                : request->opcode == OP_CONNECT ? SOCKET_CALL_CONNECT
                                                : SOCKET_CALL_SENDTO;
    use_socket(use, sock_of_file(file_to_use(from)));
    if (is_among(ONCE(request->opcode), SENDING_OPS))
        request->flags = read32(from + AT_SEND_FLAGS);
    return read_address(&use->address, source->at, source->at ? source->length : 0,
                        source->in_user_memory);
}

INLINE void drop_tag(struct request_tag *tag)
{
    struct tagged_requests *tagged = request_tags.lookup(tag);
    if (tagged && fetch_add(&tagged->count, -1) <= 1)
        request_tags.delete(tag);
}

/* Keeps a request until it completes, if there is room. */
INLINE bool keep_request(struct request *request, u64 key)
{
    struct tagged_requests none = {};
    struct request *stale = (void *)kept_requests.lookup(&key);
    if (stale) /* its completion was never seen */
        drop_tag(&stale->tag);
    if (kept_requests.update(&key, (struct request_bytes *)request))
        return false;
    request_tags.insert(&request->tag, &none);
    struct tagged_requests *tagged = request_tags.lookup(&request->tag);
    if (!tagged) {
        kept_requests.delete(&key);
        return false;
    }
    tagged->last = key;
    ADD(tagged->count, 1);
    return true;
}

/*
 * Moves a kept request into `work`. False if there is none, or if its tag shows that it is a stale
 * one whose address was reused.
 */
INLINE bool recall_request(struct ring_work *work, u64 key, struct request_tag *tag)
{
    struct request *request = &work->request, *kept = (void *)kept_requests.lookup(&key);
    if (!kept)
        return false;
    bpf_probe_read_kernel(request, sizeof(*request), kept);
    kept_requests.delete(&key);
    drop_tag(&request->tag);
#pragma unroll
    for (int which = 0; which < NAMES_IN_A_CALL; which++)
        bpf_probe_read_kernel_str(work->names.texts[which], KEPT_NAME_BYTES, request->texts[which]);
    return request->tag.ring == tag->ring && request->tag.user_data == tag->user_data;
}

/* Adds the result of the completed request at `from`. */
INLINE void add_outcome(struct request *request, u64 from)
{
    struct socket_use *use = &request->use;
    s64 result = use->result = (s32)read32(from + AT_REQUEST_RESULT);
    u64 file = read64(from + AT_REQUEST_FILE);
    request->has_run = true;
    if (is_among(request->opcode, SOCKET_OPS)) {
        use_socket(use, sock_of_file(file));
        bool was_cut_short = result == -ECANCELED || result == -EINTR;
        if (use->call == SOCKET_CALL_CONNECT && was_cut_short && is_internet(use->family))
            use->result = -EINPROGRESS;
    } else if (request->opcode == OP_FSETXATTR) {
        start_from(request, 0, file + AT_FILE_PATH);
    } else if (request->act == ACT_OPEN && result >= 0) {
        u32 slot = request->slot == ANY_SLOT ? result : request->slot - 1;
        request->file =
            request->slot ? fixed_file(request->tag.ring, slot) : file_of_descriptor(result);
    } else if (request->slot && request->flags & (O_CREAT | O_TRUNC) &&
               (result == -ENXIO || result == -EINVAL || result == -ENFILE)) {
        use->result = 0; /* the file was made or emptied before its slot was refused */
    }
#pragma unroll
    for (int which = 0; which < NAMES_IN_A_CALL; which++) {
        if (ONCE(request->is_chained) && ONCE(request->opcode) != OP_FSETXATTR)
            start_from(request, which, path_of_descriptor(request->folders[which]));
    }
}

/*
 * Predicts what a request on a socket will do, before it has run. The same batch may create the
 * socket, so if the present one does not suit the request, the usual protocol is assumed. False if
 * the address cannot be known.
 */
INLINE bool predict_socket_use(struct socket_use *use)
{
    if (use->call == SOCKET_CALL_LISTEN)
        return use->family == AF_UNIX || (u16)read32(addressed_sock(use->sock) + AT_SOCK_OWN_PORT);
    bool is_datagram = use->call == SOCKET_CALL_SENDTO;
    if (is_datagram && use->address.family == AF_UNSPEC)
        use->address.family = AF_INET; /* UDP treats AF_UNSPEC as AF_INET */
    u16 family = use->address.family;
    bool fits = family == use->family || (is_internet(family) && is_internet(use->family));
    if (family && (!fits || (is_datagram && use->protocol == PROTOCOL_TCP))) {
        use->family = family;
        use->protocol = is_datagram ? PROTOCOL_UDP : PROTOCOL_TCP;
        use->type = SOCK_DGRAM;
    }
    if (use->call == SOCKET_CALL_BIND)
        use->type = SOCK_DGRAM; /* a listen in the same batch would not show this address */
    use->sock = 0;
    return true;
}

/* Begins the lookup of the next queued reading. */
INLINE void begin_request_reading(struct ring_work *work)
{
    struct call_names *names = &work->names;
    u64 waiting = ONCE(names->waiting), first = waiting & -waiting;
    names->waiting = waiting - first;
    ONCE(names->current) = first >> 1; /* 1, 2, 4 to 0, 1, 2 */
    u64 which = ONCE(names->current) % NAMES_IN_A_CALL, start = (u64)work->request.starts[which];
    if (ONCE(names->current) == READING_OF_FILE) {
        names->texts[0][0] = 0;
        start = work->request.file + AT_FILE_PATH;
    }
    read_kernel_name(&names->lookup, (u64)names->texts[which]);
    begin_lookup(&names->lookup, start, names->uses[which].lookup_flags);
}

/*
 * The kind of access for the reading that was just looked up. A batch of requests can close the
 * file that it opened and reuse the descriptor. So if the name and the open file differ, both are
 * reported.
 */
INLINE u32 kind_of_reading(struct ring_work *work)
{
    struct call_names *names = &work->names;
    struct open_file opened;
    if (!work->request.file)
        return names->kind;
    read_open_file(&opened, work->request.file);
    if (names->current == READING_OF_FILE)
        return kind_of_open(opened.mode, 0);
    if (names->lookup.outcome != LOOKUP_FOUND || opened.dentry != names->lookup.dentry)
        return work->request.flags & O_TMPFILE ? NO_ACCESS : names->kind;
    names->waiting = 0;
    return kind_of_open(opened.mode, work->request.flags);
}

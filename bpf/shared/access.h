/* Accesses, and the origins that tell which workload a process belongs to. */
#pragma once
#include "events.h"

/*
 * The table of origins: first those that the daemon gives to the threads that it adopts, then those
 * that the kernel makes at an exec. If there is no room, the process is adopted a moment later, and
 * counts in origins_refused and accesses_unplaced.
 */
#define DAEMON_ORIGINS 2048
#define KERNEL_ORIGINS 4096
#define ORIGIN_UNKNOWN 0    /* the daemon has not adopted the thread yet */
#define ORIGIN_LAUNCHER 1   /* its next program starts a workload, unless it is another launcher */
#define ADOPT_LOGINS_BIT 32 /* set in the detail of COMMAND_PLACE for a login program */
#define ADOPT_USER_BIT 33   /* set for a process that is not root's */
#define ADOPT_AUTHENTICATES_BIT 34 /* set for a program such as sudo */
#define ADOPT_MANAGER_BIT 40       /* this byte holds an enum manager */
#define ADOPT_RUNTIME_BIT 48       /* this byte holds an enum runtime */

#define SIGHTING_WAYS 4
/* A cache entry has a tag in its top bits, then a count of repeats; bit 0 turns counting on. */
#define SIGHTING_TAG_SHIFT 24
#define SIGHTING_COUNTS 1

/* An access with a longer path has only its end, after "...". */
#define OBJECT_BYTES 1024
#define OBJECT_TEXT_BYTES 1032  /* with its NUL, in whole words */
#define OBJECT_SLACK_BYTES 1288 /* a name may begin at the object's last byte */
/*
 * The target of a new link, with its NUL. A longer one ends in "...". It is left out if the link's
 * own path leaves less than this of OBJECT_BYTES.
 */
#define TARGET_BYTES 255
/* Of a command line that is cut, an origin's event also has this much of the end. */
#define COMMAND_END_BYTES 512
#define ROLE_NAME_BYTES 28
#define RUNNABLE_BYTES 224

/* A burst's window is 8.6 seconds. Its first level is LEAST_BURST files, and each doubles that. */
#define BURST_WINDOW_BITS 33
#define LEAST_BURST 20
#define BURST_LEVELS 10
#define BURST_SORTS 4

enum burst_sort {
    BURST_READ,
    BURST_REWRITE,
    BURST_REMOVE,
    BURST_RENAME,
};

enum kind {
    KIND_RUN,
    KIND_LOAD,
    KIND_READ,
    KIND_WRITE,
    KIND_CONNECT,
    KIND_LISTEN,
    KIND_PRIVILEGE,
    KIND_GUARDED, /* not a kind: the rate limit for reads and writes of possible secrets */
};

enum privilege {
    PRIVILEGE_PTRACE,
    PRIVILEGE_ROOT,
    PRIVILEGE_MOUNT,
    PRIVILEGE_NAMESPACE,
    PRIVILEGE_MODULE,
    PRIVILEGE_BPF,
    PRIVILEGE_RAW_SOCKET,
    PRIVILEGE_VSOCK,
    PRIVILEGE_SCTP,
    PRIVILEGE_RARE_SOCKET,
    PRIVILEGE_GROUP,
    PRIVILEGE_CAPABILITIES,
    PRIVILEGE_KEYRING,
    PRIVILEGE_PERF,
    PRIVILEGE_SWAP,
    PRIVILEGE_SYSTEM,
    PRIVILEGE_EXEC, /* a runtime started the process in a running container */
};

/* How a call can be an access. `access_calls` has it in the low byte, and a detail above that. */
enum call_class {
    CALL_CLASS_NONE,
    CALL_CLASS_OPEN,      /* the detail is an enum open_flags */
    CALL_CLASS_MAP,       /* mmap */
    CALL_CLASS_EXEC,      /* a failed exec; on_exec() sees those that succeed */
    CALL_CLASS_NAME,      /* see access/names.h */
    CALL_CLASS_SOCKET,    /* see access/sockets.h */
    CALL_CLASS_SET_USER,  /* setuid, setreuid and setresuid */
    CALL_CLASS_PRIVILEGE, /* the detail is an enum privilege */
    CALL_CLASS_ACCEPT,    /* no access, but it shows that a process has clients */
    CALL_CLASS_TRUNCATE,  /* ftruncate, which is an access if it empties its file */
};

/* Where a call that opens a file has its flags. */
enum open_flags {
    OPEN_FLAGS_NONE,
    OPEN_FLAGS_SECOND,
    OPEN_FLAGS_THIRD,
    OPEN_FLAGS_BEHIND_THIRD,
};

/* What a file's name says about it, as bit numbers. ebph/model/ lists the names. */
enum role {
    ROLE_LAUNCHER,
    ROLE_SHELL,
    ROLE_INTERPRETER,
    ROLE_LOGIN,
    ROLE_GUARDED,
    ROLE_APT,
    ROLE_APT_METHOD,
    ROLE_DPKG,
    ROLE_ENGINE,
    ROLE_ENGINE_HELPER,
    ROLE_OCI_RUNTIME,
    ROLE_SCHEDULER,
    ROLE_JOB_RUNNER,
    ROLE_SUPERVISOR,
    ROLE_AUTHENTICATOR,
};

/* What a piece of a path suggests, as bit numbers. See access/logins.h. */
enum clue {
    CLUE_PLACE,
    CLUE_SECRET,
};

struct role_key {
    u32 bits;
    char name[ROLE_NAME_BYTES];
};

/* The path of a program that a locked baseline may run, or a prefix of such paths. */
struct runnable_key {
    u32 bits;
    u32 workload;
    char name[ROLE_NAME_BYTES]; /* if set, the file name must match too */
    char path[RUNNABLE_BYTES];
};

/*
 * An origin stands for the processes that started in the same way: by one program in one cgroup, by
 * one login, or by one command that entered a container. The daemon assigns each origin to a
 * workload, and writes in the origin's `policy` how the kernel is to treat its accesses.
 */
struct access_policy {
    u64 salt;      /* hashed into its cache entries; a new salt makes all accesses new */
    u32 unchecked; /* a bit for each kind that is not sent */
    u32 watched;   /* a bit for each kind that has stopped learning */
    u32 workload;  /* its number in `runnable`, if its baseline is locked; or else 0 */
    u16 response;  /* an enum response */
    u8 has_image;  /* the workload is a container's */
    u8 supervises; /* its program is a supervisor's script, which was given to an interpreter */
    u32 is_login;  /* only what may be a sensitive act is sent */
    u8 usual_levels[BURST_SORTS]; /* how many levels of each sort of burst are not sent */
};

struct burst {
    u32 window;
    u16 files;
    u16 levels; /* how many it has reached */
};

struct origin {
    struct access_policy policy;
    u64 key; /* 0 while it is free */
    u64 announced;
    u64 used_at; /* boot time */
    u64 starts;
    u64 life_bucket; /* the token bucket for its starts, signals and exits */
    u64 buckets[8];  /* by enum kind: the boot time at which its token bucket is full again */
    u64 missed[8];   /* by enum kind: first sightings that were not sent */
    struct burst bursts[BURST_SORTS];
};

enum cause {
    CAUSE_START, /* a launcher ran its program */
    CAUSE_MOVE,  /* root put it in another cgroup */
    CAUSE_LOGIN,
    CAUSE_EXEC,       /* a runtime started it in a running container */
    CAUSE_JOB,        /* a scheduler ran its command */
    CAUSE_SUPERVISED, /* a supervisor ran its program */
};

/* Sent before a thread's accesses, since the process may exit before the daemon reads /proc. */
struct caller_event {
    struct anomaly_event cgroup;
    struct context_event context;
};

struct endpoint {
    u16 family;
    u16 protocol;
    u16 port;
    u16 source_port; /* of a datagram, if its socket was bound to that port on purpose; or else 0 */
    u8 address[16];
};

/* Sent when an origin is new, and again at each start in it. */
struct origin_event {
    struct caller_event caller;
    u32 origin;
    u32 previous;
    u32 cause;
    u32 is_script;
    u32 is_new;
    u32 command_bytes;      /* the length of its whole command line */
    struct endpoint client; /* of a login, where it came from; or else of family 0 */
    u64 terminal;           /* the device that is its standard input, or 0 */
    char command_end[COMMAND_END_BYTES];
    char program[OBJECT_TEXT_BYTES];
    char folder[OBJECT_TEXT_BYTES];
};

/* Root has sent a signal from another origin, or a process that led its origin has exited. */
struct life_event {
    struct event_head head;
    u64 born;     /* the boot time at which the process that exited was forked */
    u32 origin;   /* of the process that got the signal, or exited */
    u16 code;     /* the signal, or the status as wait(2) gives it */
    u16 is_flood; /* the origin has used up its rate, so further events may be dropped */
};

/* What the text of an access holds. */
enum form {
    FORM_PATH,
    FORM_ENDPOINT,  /* a struct endpoint */
    FORM_ABSTRACT,  /* a socket's abstract name, without its first NUL */
    FORM_PRIVILEGE, /* one byte, an enum privilege */
};

/* What is known of an object beside its name. Each flag is a field of `Access` in Python. */
struct facts {
    u32 owner;
    u32 user;
    u16 mode;
    u8 kind;
    u8 form;
    u8 cut; /* the path's beginning is missing */
    u8 refused;
    u8 made_folder;
    u8 removed;
    u8 deleted;
    u8 memfd;
    u8 shared_folder;
    u8 network_input;
    u8 any_port;
    u8 upper_layer;
    u8 no_folder;
    u8 by_interpreter;
    u8 terminal_input;
    u8 emptied;
    u8 moved_in;
    u8 padding[5];
};

/* An entry of the `sightings` cache: its index, and the tag that is or will be stored there. */
struct mark {
    u64 index;
    u64 tag;
};

/* A path that is written from its last name backward. See access/paths.h. */
struct path_text {
    u64 dentry;
    u64 mount;
    u64 own_pid; /* in /proc: the `struct pid` whose folder is to be called `self` */
    u32 start;   /* within `text`; it ends at OBJECT_BYTES */
    u32 leaf;    /* the length of the first name that was written */
    u32 cut;
    u32 self; /* the text "self" */
    char text[OBJECT_SLACK_BYTES];
};

struct access_event {
    struct event_head head;
    struct facts facts;
    struct mark mark;
    struct mark siblings; /* the entry for similar files in its folder; tag 0 if there is none */
    u32 origin;
    u8 rate;        /* an enum kind: which of its origin's rate limits applies */
    u8 refusal;     /* an enum response: what a locked baseline did about the program */
    u16 named_call; /* the code of the call, if it gave the object by name; or else 0 */
    u8 by_ring;     /* it is a request of io_uring, and so belongs to no call */
    u8 target_size; /* the size of a new link's target, which follows the object in `text`; or 0 */
    u8 created;     /* the open created the file */
    u8 exclusive;   /* and would have failed if the file had existed */
    u8 burst;       /* an enum burst_sort, or BURST_SORTS if it counts in none */
    u8 padding;
    u16 burst_files; /* the level to which it has taken its burst, or 0 */
    char text[OBJECT_TEXT_BYTES];
    /* The rest is not sent. */
    u64 file_key; /* the cache key by which the fast path recognises this file, or 0 */
    u64 file_id;  /* what `file_key` is made from, for a file that was opened; or 0 */
    u64 hash;
    u32 roles;
    u32 ignore_siblings; /* its name is uncertain, so an entry for its folder must not cover it */
    u32 next_stage;      /* the enum stage to go to when this access is done */
    u32 is_script;
    u32 file_size;   /* the size of the program that was run */
    u32 was_runtime; /* an enum runtime: its thread's role before the exec */
    struct path_text path;
};

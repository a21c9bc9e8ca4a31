/* What a workload runs, opens and talks to, and where each process is counted. */
#pragma once
#include "events.h"

#define DAEMON_ORIGINS 2048 /* the first ones, which the daemon gives to threads that it adopts */
#define KERNEL_ORIGINS 4096
#define ORIGIN_UNKNOWN 0     /* the daemon has yet to adopt it */
#define ORIGIN_LAUNCHER 1    /* its next program begins a workload, or is a launcher too */
#define ADOPT_LOGINS_BIT 32  /* set in the detail of COMMAND_PLACE for a login program */
#define ADOPT_USER_BIT 33    /* and for a process that is not root's */
#define ADOPT_RUNTIME_BIT 34 /* from this bit up, it has an enum runtime */

#define SIGHTING_WAYS 4
/* Below its tag, a sighting has its count of repeats, and a bit that says whether it counts. */
#define SIGHTING_TAG_SHIFT 24
#define SIGHTING_COUNTS 1

#define OBJECT_BYTES 1024
#define OBJECT_TEXT_BYTES 1032  /* with its NUL, in whole words */
#define OBJECT_SLACK_BYTES 1288 /* a name may begin at the object's last byte */
#define TARGET_BYTES 255        /* of a link's target, with its NUL */
#define ROLE_NAME_BYTES 28
#define RUNNABLE_BYTES 224

enum kind {
    KIND_RUN,
    KIND_LOAD,
    KIND_READ,
    KIND_WRITE,
    KIND_CONNECT,
    KIND_LISTEN,
    KIND_PRIVILEGE,
    KIND_GUARDED, /* no kind, but the rate of reads and writes that may be of a secret */
};

enum privilege {
    PRIVILEGE_PTRACE,
    PRIVILEGE_ROOT,
    PRIVILEGE_MOUNT,
    PRIVILEGE_NAMESPACE,
    PRIVILEGE_MODULE,
    PRIVILEGE_BPF,
    PRIVILEGE_RAW_SOCKET,
    PRIVILEGE_EXEC, /* a runtime has put it into a container that was running */
};

/* How a call can be an access. `access_calls` has it in the low byte, and a detail above that. */
enum call_class {
    CALL_CLASS_NONE,
    CALL_CLASS_OPEN,      /* the detail is an enum open_flags */
    CALL_CLASS_MAP,       /* mmap */
    CALL_CLASS_EXEC,      /* one that failed: the others are known by on_exec() */
    CALL_CLASS_NAME,      /* see access/names.h */
    CALL_CLASS_SOCKET,    /* see access/sockets.h */
    CALL_CLASS_SET_USER,  /* setuid and its like */
    CALL_CLASS_PRIVILEGE, /* the detail is an enum privilege */
};

/* Where a call that opens a file has its flags. */
enum open_flags {
    OPEN_FLAGS_NONE,
    OPEN_FLAGS_SECOND,
    OPEN_FLAGS_THIRD,
    OPEN_FLAGS_BEHIND_THIRD,
};

/* The bits of what a file's name says of it. ebph/model/baselines/ has the names. */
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
};

struct role_key {
    u32 bits;
    char name[ROLE_NAME_BYTES];
};

/* A program that a locked baseline may run, or the beginning of the paths of several. */
struct runnable_key {
    u32 bits;
    u32 workload;
    char name[ROLE_NAME_BYTES]; /* the last name that they all have, if any */
    char path[RUNNABLE_BYTES];
};

/*
 * Processes that began alike: by one program in one cgroup, by one user's login, or by one command
 * that entered a container. The daemon binds each origin to a workload, and writes its `orders`.
 */
struct orders {
    u64 salt;      /* of its sightings; with another, all are seen anew */
    u32 unchecked; /* a bit for each kind that is not sent */
    u32 watched;   /* a bit for each kind that has stopped learning */
    u32 workload;  /* its number in `runnable`, if its baseline is locked; or else 0 */
    u16 response;  /* an enum response */
    u16 has_image; /* the workload is a container's */
};

struct origin {
    struct orders orders;
    u64 key; /* 0 while it is free */
    u64 announced;
    u64 used_at; /* boot time */
    u64 starts;
    u64 padding;
    u64 debts[8];  /* by enum kind: the boot time at which it has its whole burst back */
    u64 missed[8]; /* by enum kind: first sightings that were not sent */
};

enum cause {
    CAUSE_START, /* a launcher ran its program */
    CAUSE_MOVE,  /* root put it in another cgroup */
    CAUSE_LOGIN,
    CAUSE_EXEC, /* a runtime put it into a container that was running */
};

/* Comes before a thread's accesses, since the process may be gone before the daemon could look. */
struct caller_event {
    struct anomaly_event cgroup;
    struct context_event context;
};

struct origin_event {
    struct caller_event caller;
    u32 origin;
    u32 previous;
    u32 cause;
    u32 is_script;
    char program[OBJECT_TEXT_BYTES];
    char folder[OBJECT_TEXT_BYTES];
};

/* What the text of an access holds. */
enum form {
    FORM_PATH,
    FORM_ENDPOINT,  /* a struct endpoint */
    FORM_ABSTRACT,  /* a socket's abstract name, without its first NUL */
    FORM_PRIVILEGE, /* one byte, an enum privilege */
};

struct endpoint {
    u16 family;
    u16 protocol;
    u16 port;
    u16 padding;
    u8 address[16];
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
    u8 padding;
};

/* A place in `sightings`, and what is or would be there. */
struct mark {
    u64 index;
    u64 tag;
};

/* A path that is being written from its end. Its state is here, where the verifier does not look.
 */
struct path_walk {
    u64 dentry;
    u64 mount;
    u64 own_pid; /* in /proc: the `struct pid` whose folder is to be called `self` */
    u32 start;   /* within `text`; it ends at OBJECT_BYTES */
    u32 leaf;    /* the length of the first name that was written */
    u32 cut;
    u32 self; /* that word */
    char text[OBJECT_SLACK_BYTES];
};

struct access_event {
    struct event_head head;
    struct facts facts;
    struct mark mark;
    struct mark siblings; /* to be set if all files like it are covered; its tag is 0 if none are */
    u32 origin;
    u8 rate;        /* an enum kind: which of its origin's rates it is held to */
    u8 refusal;     /* an enum response: what a locked baseline did about the program */
    u16 named_call; /* the code of the call, if it gave the object by name; or else 0 */
    u8 by_ring;     /* it is a request of io_uring, and so belongs to no call */
    u8 target_size; /* of what a new link leads to, which follows the object in `text`; or 0 */
    u8 padding[6];
    char text[OBJECT_TEXT_BYTES];
    /* The rest is not sent. */
    u64 file_key; /* what lets the straight path know this file again, or 0 */
    u64 hash;
    u32 roles;
    u32 alone; /* its last name is not certain, so what covers its siblings does not cover it */
    u32 then;  /* the stage that follows it */
    u32 is_script;
    u32 file_size;   /* of a program that was run */
    u32 was_runtime; /* an enum runtime: what its thread was until then */
    struct path_walk walk;
};

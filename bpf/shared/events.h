/* What the perf buffers carry. */
#pragma once
#include "profile.h"
#include "thread.h"

#define NAME_BYTES 256
/*
 * If an executable's path is longer, its profile shows only the file's name. A longer path or argv
 * in a recording ends in "...".
 */
#define PATH_BYTES 4096
/* An event with a longer cgroup path has only its end, after "...". */
#define CGROUP_BYTES 512
/* A longer command line or chain of ancestors is truncated, and the incident's `cut` says so. */
#define COMMAND_LINE_BYTES 1024
#define ANCESTORS 9
/* A place with more bytes, or more names and mounts, has only its end, after "...". */
#define PLACE_BYTES 1024
#define PLACE_STEPS 48
#define PLACE_HEAD_BYTES 3
#define PLACE_TEXT_BYTES 1280 /* a last name may begin just within PLACE_BYTES */

#define CTIME_DELETED 1 /* the `ctime` of a file that has no name left */

enum event {
    EVENT_FILE,
    EVENT_START_NORMAL,
    EVENT_ANOMALY,
    EVENT_ANOMALY_LIMIT,
    EVENT_TOLERIZE_LIMIT,
    EVENT_NEW_SEQUENCE,
    EVENT_RARE_CALL,
    EVENT_CONTEXT,
    EVENT_EXEC,
    EVENT_DELAY,
    EVENT_REFUSE_EXEC,
    EVENT_FOREIGN_STOP,
    EVENT_ORIGIN,
    EVENT_CALLER,
    EVENT_ACCESS,
    EVENT_PAIRS_ABSORBED,
    EVENT_SIGNAL,
    EVENT_EXIT,
};

struct event_head {
    u64 time; /* boot time */
    u64 ref;
    u32 kind;
    u32 pid;
    u32 tid;
    u32 ppid;
    u32 uid;
    u32 lfc;
    u32 rare; /* calls among the last 128 */
    u32 evidence;
    u32 delay; /* in milliseconds */
    u32 enforced;
    struct window window;
    u16 call;
    u16 missing;            /* bit d - 1 for a pair at distance d */
    u32 text_length;        /* of what follows: names, last component first, each ending in NUL */
    u32 text_cut;           /* there was more than `text_length` has */
    u32 starts_thread;      /* the call is a clone that makes a thread, and no process */
    u32 origin;             /* of the thread of a finding */
    u32 earlier_evidence;   /* the tag of the thread's previous, less severe recording, or 0 */
    u32 by_package_manager; /* the thread of a finding belongs to the package manager */
    u32 runtime;            /* an enum runtime, for the thread of a finding or a caller */
    u32 has_clients; /* the process of a finding, or an ancestor, has accepted a connection */
    u32 padding;
};

/* How a place relates to the path that a process gave. Recordings hold these numbers. */
enum place_kind {
    PLACE_KIND_FOLDER,     /* the folder that it starts from */
    PLACE_KIND_DESCRIPTOR, /* what its beginning, /proc/self/fd/N or /dev/fd/N, stands for */
    PLACE_KIND_FILE,       /* the file that it led to */
};

enum place_state {
    PLACE_STATE_WHOLE,
    PLACE_STATE_DELETED,
    PLACE_STATE_CUT,
    PLACE_STATE_UNKNOWN,
};

/*
 * A place is the full path of a file or folder, from the kernel's own structures. The part from
 * `separator` on is sent, after the path that the process gave.
 */
struct place {
    u64 start;  /* scratch space for find_start() */
    u32 length; /* of `names` */
    u8 separator;
    u8 kind;
    u8 state;
    char names[PLACE_TEXT_BYTES]; /* last component first, each ending in NUL */
};

/* An exec, or the refusal of one. */
struct program_event {
    struct event_head head;
    char given[NAME_BYTES];
    struct place place;
};

struct anomaly_event {
    struct event_head head;
    char cgroup[CGROUP_BYTES];
    char slack[NAME_BYTES];
};

struct ancestor {
    u32 pid;
    char comm[16];
};

/* Sent after a finding, since the process may exit before the daemon reads /proc. */
struct context_event {
    struct event_head head;
    u64 root_inode; /* of its root folder */
    u32 root_device;
    u32 nested; /* it is in a user or PID namespace other than the host's */
    u32 more_ancestors;
    u32 has_title;                        /* `command_line` ends at its first NUL */
    struct ancestor ancestors[ANCESTORS]; /* the process itself first */
    char command_line[COMMAND_LINE_BYTES];
};

/* The name given to an exec, and the folder that it starts from. */
struct launch_name {
    u64 folder_inode;
    u64 folder_device;
    char text[NAME_BYTES];
};

/* `text` is the path within the file system, the name given to any exec, and the process's path. */
struct file_event {
    struct event_head head;
    struct lineage lineage;
    u64 ctime;
    u16 inner_end;
    u16 name_end;
    u32 truncated;
    char text[2][PATH_BYTES];
    char slack[NAME_BYTES];
    struct launch_name launch; /* is not sent */
};

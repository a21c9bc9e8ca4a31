/* What is kept of each watched thread, grouped by the feature that owns it. */
#pragma once

#define WINDOW_CALLS 8
/*
 * After a return from a more deeply nested signal handler, the window is empty. That counts in
 * handlers_too_deep.
 */
#define HANDLER_DEPTH 4
#define THREAD_CACHE_SLOTS 16384
/* Set in the subject of COMMAND_ADOPT for a loader that has mapped no program yet. */
#define ADOPT_LOADER_BIT 63
#define ADOPT_SHARE_BIT 55 /* the bits from here up to ADOPT_LOADER_BIT hold the thread's share */
#define THREAD_SHARES 256

/* It is moved as two words, so every struct that holds one keeps it aligned to 8 bytes. */
struct window {
    u16 calls[WINDOW_CALLS]; /* newest first; 0 where there is none yet */
};

/* The fields that the fast path needs. The thread cache holds a copy of just these. */
struct thread_hot {
    struct window window;
    u64 ref;
    u64 stamp;         /* the profile's stamp when `budget` was granted: see detect/budget.h */
    u64 rare_frame[2]; /* a bit for each of the last 128 calls: was it rare? */
    u16 pending;       /* calls that the profile has not counted yet */
    u16 budget;        /* how many calls may be pending */
    u16 origin;        /* its index in `origins` */
    u8 set;            /* which set of pairs its calls are checked against */
    u8 rarity;         /* how many rare calls make a finding; 0 with the second signal off */
};

/* How far a thread is with running a program through a dynamic loader. See identity/loaders.h. */
enum loading {
    LOADING_NONE,
    LOADING_POSSIBLE, /* its executable has no interpreter, and has not been examined yet */
    LOADING_BEGUN,    /* its executable is a loader */
    LOADING_MAPPED,   /* the loader has mapped the program, which has not started yet */
};

struct thread_identity {
    u32 load;   /* from LOADING_BEGUN on, its key in `loads` */
    u8 loading; /* an enum loading */
    u8 via_env; /* it runs env for a script, whose profile it keeps across the next exec */
    u8 excluded;
    u8 share; /* the user's share that its entry counts toward: see core/threads.h */
};

struct thread_respond {
    u8 clears_lfc; /* its LFC is to be cleared */
    u8 grace;      /* calls left in which it may be reacting to a hold */
    u8 is_severe;  /* its incident is medium or high; reset when its LFC returns to 0 */
};

struct thread_detect {
    u64 frame[2]; /* a bit for each of the 128 calls before those pending: was it an anomaly? */
    u64 resets;   /* the profile's `resets` when the budget was granted */
    u64 growths;  /* the profile's `growths` when the budget was granted */
    u32 lfc;
    u8 learning;            /* whether its pending calls count as training */
    u8 made_sensitive_call; /* one that is new to its profile; reset when its LFC returns to 0 */
};

/* What the rules decided about a call, for the stages that act on it. */
struct verdict {
    u8 missing; /* its pairs that the checked set lacks: bit d - 1 for distance d */
    u8 learnt;  /* its pairs that were new to the training set: bit d - 1 for distance d */
    u8 anomaly;
    u8 rare;      /* it is rare, and so were more than `rarity_limit` of the last 128 calls */
    u8 tolerizes; /* it took the LFC over `tolerize_limit` */
    u8 trains;    /* the profile trains on it */
    u8 busy;      /* the profile is busy: see is_busy() */
    u8 new_call;  /* the checked set has no pair that ends in it */
};

/* The thread's last call that left the fast path. One stage passes it to the next. */
struct thread_call {
    struct window window_before;
    u16 code;  /* what it counted as, or 0 if it did not count */
    u16 flags; /* the thread's `flags` when the call returned */
    struct verdict verdict;
    u8 tried_turning_normal; /* it found its profile due, and has been through on_turn_normal() */
};

struct handler {
    struct window interrupted;
    u64 sp; /* of the interrupted code */
};

struct thread_signals {
    u64 signal_sp; /* the stack pointer when its last signal came */
    u64 altstack;
    u64 altstack_size;
    struct handler handlers[HANDLER_DEPTH];
    u16 depth;      /* of handlers; may pass HANDLER_DEPTH */
    u16 restart;    /* the call that restart_syscall would resume */
    u8 joined_late; /* it may be in a handler or a call whose start was not seen */
};

/* Signs that the kernel skipped a program for this thread. See hooks/preemption.c. */
struct thread_gaps {
    u64 exec_id; /* the task's self_exec_id, which each exec raises; 0 until known */
    u16 at_risk; /* its calls may be skipped in this time slice, and none has been seen in it */
    u16 resumed; /* this time slice began inside a program, so a call that is seen proves nothing */
    u32 suspected; /* calls may have been skipped since the last one in its window */
};

struct thread_report {
    u64 described_at;   /* boot time of its last context_event */
    u8 context_pending; /* its exec was reported, but its new command line not yet */
};

struct thread_record {
    u64 found_at;                  /* boot time of its last reported finding */
    struct window window_recorded; /* its window, as a replay of the session would compute it */
    u32 evidence;                  /* the tag of its evidence recording */
    u32 session;                   /* the tag of the record session that it was added to */
    u32 named_in[2];               /* by enum purpose: the tag that has its THREAD record */
    u32 parent;                    /* the thread that it was copied from */
    /* How many of its calls, or of `parent`'s, the session has recorded. */
    u32 calls;
    u32 is_low; /* `evidence` was begun by a low-severity finding */
};

/* A thread's role in root's package manager. From INSTALLING_APT up, its accesses are not sent. */
enum installing {
    INSTALLING_NONE,
    INSTALLING_HOOK, /* it descends from apt, and runs a program that is not apt's own */
    INSTALLING_APT,
    INSTALLING_DPKG, /* it is dpkg or descends from that, as a package's scripts do */
};

/* A thread's role in a container runtime. From RUNTIME_ENGINE up, it runs as root. */
enum runtime {
    RUNTIME_NONE,
    RUNTIME_ROOTLESS,          /* a user's OCI runtime */
    RUNTIME_ROOTLESS_STARTING, /* one that has called pivot_root for a new container */
    RUNTIME_ENGINE,   /* an engine such as dockerd or podman, or a helper that one has run */
    RUNTIME_OCI,      /* an OCI runtime such as runc or crun */
    RUNTIME_STARTING, /* an OCI runtime that has called pivot_root for a new container */
};

/* A thread's part in starting other workloads. */
enum manager {
    MANAGER_NONE,
    MANAGER_JOB,        /* it is in a job */
    MANAGER_SUPERVISED, /* it is a launcher that a supervisor ran */
    MANAGER_SCHEDULER,  /* each command that it runs is a job */
    MANAGER_SUPERVISOR, /* each program that it runs begins a tree */
};

/* The sorts of program whose reads are special. */
enum helper {
    HELPER_NONE,
    HELPER_INTERPRETER,   /* a shell or an interpreter that its workload called */
    HELPER_AUTHENTICATOR, /* one such as sudo, whose work is to read passwords and change users */
};

struct thread_access {
    u64 cgroup;        /* the ID of its cgroup at its last exec, or 0 if that is not known */
    u64 described_at;  /* boot time of its last caller_event */
    u64 refused_file;  /* the `struct file` of an exec that is being refused */
    u64 peer[3];       /* the `struct address` that its call has begun to connect to, or zeros */
    u8 due;            /* of enum due: accesses to report when its next call returns */
    u8 is_user;        /* it was not root at the last check */
    u8 opens_logins;   /* it runs a login program that is trusted to start logins */
    u8 is_protected;   /* the program that made its last exec is one that `protect` lists */
    u8 installing;     /* an enum installing */
    u8 was_installing; /* `installing` before its last exec */
    u8 runtime;        /* an enum runtime */
    u8 manager;        /* an enum manager */
    u8 helper;         /* an enum helper */
    u8 has_clients;    /* it or an ancestor in its origin has accepted a connection */
    u32 program_size;  /* the size of its program, or 0 if its exec was not seen */
};

struct thread {
    struct thread_hot hot;
    u32 pid;
    u32 flags; /* of enum thread_flag; any of them takes the next call off the fast path */
    struct thread_identity identity;
    struct thread_respond respond;
    struct thread_detect detect;
    struct thread_call call;
    struct thread_gaps gaps;
    struct thread_signals signals;
    struct thread_report report;
    struct thread_record record;
    struct thread_access access;
};

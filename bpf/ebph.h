/*
 * Everything that user space also reads. ebph/kernel/layout.py builds its ctypes from this text, so
 * keep to integer defines, plain enums, and structs with one field a declaration.
 */
#pragma once

#define WINDOW_CALLS 8
#define HANDLER_DEPTH 4
#define FLUSH_CALLS 256
#define LEASES 16384
#define HOOK_COPIES 3 /* of each process hook's program, where programs can be preempted */
#define INCIDENT_GAP_SECONDS 10

/* A call's code is below CALL_CODES; ebph/model/calls.py assigns them. Code 0 is "no call". */
#define CALL_CODES 640
#define TILE_SIDE 64
#define TILE_BYTES 4096
#define GRID_SIDE 10
#define GRID_TILES 100
#define SEGMENT_BLOCKS 256
#define TRIGRAM_BYTES 6080

#define NAME_BYTES 256
#define PATH_BYTES 4096
#define PATH_DEPTH 64
#define CGROUP_BYTES 512
#define COMMAND_LINE_BYTES 1024
#define ANCESTORS 9
#define CACHE_BYTES 16384
#define RING_BYTES 8388608

/* Fixed when a program is loaded, so that the verifier removes the code that is not needed. */
#define OPTION_MARK 1869640809
enum option {
    OPTION_UNDER,
    OPTION_CGROUP,
    OPTION_PERF_EVENT, /* the programs on calls are attached through perf events */
    OPTION_COPY,       /* which copy of a process hook's program this is, from 0 */
};

/* The programs that on_sys_exit() hands a call on to. See judging.c. */
enum stage {
    STAGE_JUDGE,
    STAGE_RIPEN,
    STAGE_REPORT,
    STAGE_TOLERIZE,
    STAGE_LEARN,
    STAGE_SETTLE,
    STAGE_RECORD,
};

enum status {
    STATUS_TRAINING,
    STATUS_FROZEN,
    STATUS_NORMAL,
    STATUS_LOCKED,
};

enum response {
    RESPONSE_DEFAULT, /* of a profile: as the setting says */
    RESPONSE_OFF,
    RESPONSE_AUDIT,
    RESPONSE_ENFORCE,
};

/* One version of one file. A rename or a new link leaves it as it is; a write does not. */
struct file_id {
    u64 inode;
    u64 size;
    u64 mtime;
    u64 volume; /* tells btrfs subvolumes apart, which share a device; 0 elsewhere */
    u32 device;
    u32 generation;
};

/*
 * A "ref" names a profile for as long as it lives: a serial number in the upper half, the index of
 * its block in the lower. A block that was freed and used again answers to another ref.
 */
struct profile_head {
    /* First cache line: changes only when something is new. */
    u64 stamp; /* differs after any change that a thread must notice */
    u64 ref;   /* 0 once deleted */
    u64 status;
    u64 resets;
    u64 growths;
    u64 train_size; /* pairs */
    u64 test_size;
    u64 last_id;
    /* Second cache line: threads add their counts here. */
    u64 count;
    u64 train_count;
    u64 last_mod;
    u64 anomalies;
    u64 limit_progress;
    u64 execs;
    u64 event_debt; /* boot time at which the profile has its whole burst of events back */
    u64 announced;  /* the file's ctime when the daemon last heard of it; 0 to hear again */
    s64 due;        /* frozen: boot time at which it turns normal */
    s64 normal_at;  /* wall time at which it last turned normal; 0 for never */
    u64 parent;     /* ref of the profile that had this file's place before */
    u64 inherited;  /* whether it began as a copy of the parent */
    struct file_id file;
    u64 normal_count; /* `count` when it last turned normal */
    u64 trigram_count;
    u64 rare_debt; /* like event_debt */
    u64 response_debt;
    u64 response;
    u64 exposed; /* the daemon has seen its path, and `protect` does not list it */
    char name[72];
};

/*
 * A profile numbers its calls from 1 in order of first sight, and a byte at [row][column] holds the
 * distances at which call `row` followed call `column`. Ids below TILE_SIDE are in the profile's
 * own block. Each further square of the grid borrows the `pairs` of another block when first
 * needed.
 */
struct block {
    struct profile_head head;
    u8 pairs[2][TILE_BYTES]; /* training, testing */
    u16 ids[CALL_CODES];
    u32 tiles[GRID_TILES];
    u8 padding[48];             /* to whole cache lines */
    u8 trigrams[TRIGRAM_BYTES]; /* two counters a byte */
};

struct window {
    u16 calls[WINDOW_CALLS]; /* newest first; 0 where there is none yet */
};

struct handler {
    struct window interrupted;
    u64 sp; /* of the interrupted code */
};

/* What judging found of a call, for the stages that act on it. */
struct verdict {
    u8 missing; /* its pairs that the checked set lacks: bit d - 1 for distance d */
    u8 learnt;  /* its pairs that were new to the training set, likewise */
    u8 anomaly;
    u8 trains;  /* whether the profile trains on it */
    u32 stages; /* those yet to run before STAGE_SETTLE, as a bit for each */
};

struct thread {
    /* The straight path needs only the fields before `pid`. */
    struct window window;
    u64 ref;
    u64 stamp;   /* the profile's, when `budget`, `set` and `rarity` were set */
    u32 pending; /* calls that the profile has not counted yet */
    u32 budget;  /* how many may be pending */
    u16 set;     /* which set of pairs its calls are checked against */
    u16 rarity;  /* whether the second signal is on */
    u32 flags;   /* any of them takes the next call off the straight path */
    u32 pid;
    u32 lfc;
    u64 frame[2]; /* a bit for each of the last 128 calls: was it an anomaly? */
    u64 rare_frame[2];
    u64 described_at; /* boot time of its last context_event */
    u64 found_at;     /* boot time of its last reported finding */
    u64 resets;       /* the profile's, like the stamp */
    u64 growths;
    u16 restart; /* the call that restart_syscall would resume */
    u8 learning;
    u8 joined_late; /* it may be inside a handler or a call that began unseen */
    u8 via_env;
    u8 excluded;
    u16 depth;       /* of handlers; may pass HANDLER_DEPTH */
    u8 pardoned;     /* its LFC is to be cleared */
    u8 grace;        /* calls left in which it may be reacting to a hold */
    u32 evidence;    /* the tag of the recording that it gives evidence to */
    u32 demanded;    /* the tag of the recording that an operator asked for */
    u32 named_in[2]; /* the same two, once each has its THREAD record */
    u32 parent;      /* the thread that it was copied from */
    u32 recorded;    /* how many counted calls the operator's recording has of it, or of `parent` */
    u16 counted;     /* the call that its last return counted as, if any */
    u16 last_flags;  /* as that return found them */
    struct verdict verdict; /* on `counted` */
    u64 exec_id;            /* the task's self_exec_id, which each exec raises; 0 until known */
    u16 at_risk; /* its calls may be skipped in this time slice, and none has been seen in it */
    u16 resumed; /* that slice began inside a program, so a call that is seen proves nothing */
    u32 gap;     /* calls may have been skipped since the last one in its window */
    u64 signal_sp;
    struct window window_before; /* `counted` */
    struct window window_recorded;
    u64 altstack;
    u64 altstack_size;
    struct handler handlers[HANDLER_DEPTH];
};

#define REF_EXCLUDED 1

/* A process that is stopped as a response. The entry goes when any SIGCONT is sent to it. */
struct hold {
    u64 due;     /* boot time */
    u64 started; /* boot time of the process, which tells it from a later one with its PID */
    u64 ref;
    u32 stopped; /* our SIGSTOP has been sent */
    u32 foreign; /* someone else has asked it to stop since */
};

enum result {
    RESULT_UNANSWERED,
    RESULT_DONE,
    RESULT_NO_PROFILE,
    RESULT_LOCKED,
    RESULT_NOT_LOCKED,
    RESULT_NEVER_NORMAL,
    RESULT_NO_FILE,
    RESULT_FULL,
};

/* How a file is found again after it was replaced: by its place, or by its inode. */
struct lineage {
    u64 place;
    u64 inode;
};

enum ending {
    ENDING_NONE,
    ENDING_TIME,
    ENDING_SIZE,
};

struct recording {
    u64 until; /* boot time */
    s64 room;  /* bytes */
    u64 lost;  /* records, since the last chunk that was handed over */
    u64 ending;
};

enum demand {
    DEMAND_UNDER,
    DEMAND_CGROUP,
    DEMAND_ALL,
};

/* Followed by `length` bytes of records, as docs/formats.md describes them. */
struct chunk {
    u64 time; /* boot time in microseconds */
    u32 tag;
    u32 length;
    u32 records;
    u32 lost;
};

/* Each CPU has two. A record starts within CACHE_BYTES, and may run on into the slack. */
struct cache {
    u64 lock;
    u64 last_time;
    u32 last_tid;
    u32 weight;
    u64 widths_at; /* the record that is being written: where its widths go, and which is next */
    u64 field;
    struct chunk chunk;
    u8 data[CACHE_BYTES];
    u8 slack[PATH_BYTES];
    u8 padding[64];
};

/* Whether this kernel can preempt a tracepoint's program. See preemption.c. */
enum preemption {
    PREEMPTION_UNKNOWN,
    PREEMPTION_NEVER,
    PREEMPTION_POSSIBLE,
};

struct control {
    /* Written by the daemon. */
    u64 daemon; /* its PID */
    u64 guardian;
    u64 monitoring;
    u64 under;
    u64 normal_wait;
    u64 normal_factor; /* in thousandths */
    u64 anomaly_limit;
    u64 tolerize_limit;
    u64 settle_on_steps;
    u64 rarity;
    u64 rarity_limit;
    u64 event_interval;
    u64 event_burst;
    u64 log_sequences;
    u64 max_profiles;
    u64 inherit;
    u64 scripts;
    u64 response;
    u64 enforce_until; /* boot time; after it, enforce means audit */
    u64 delay_unit;
    u64 max_delay;
    u64 exec_limit;
    u64 evidence_time; /* 0 for none */
    u64 evidence_size;
    u64 demand; /* the tag of the operator's recording, or 0 */
    u64 demand_scope;
    u64 demand_pid;
    u64 demand_client;
    u64 every_call;
    u64 seed;
    s64 wall_offset;    /* wall time less boot time */
    s64 profile_offset; /* profiles loaded less profiles deleted */
    /* Written by the kernel. */
    u64 profiles_created;
    u64 serials;
    u64 blocks_taken;
    u64 evidence_tags;
    u64 ring_bytes;
    u64 preemption; /* an enum preemption */
    struct recording on_demand;
    /* The answer to the last command. */
    u64 result;
    u64 ref;
    struct file_id file;
    struct lineage lineage;
};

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
    u16 missing;     /* bit d - 1 for a pair at distance d */
    u32 text_length; /* of what follows: names, last component first, each ending in NUL */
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

/* Follows a thread's first finding, since the process may be gone before the daemon could look. */
struct context_event {
    struct event_head head;
    struct ancestor ancestors[ANCESTORS]; /* the process itself first */
    char command_line[COMMAND_LINE_BYTES];
};

/* `text` is the path within the file system, then the path that the process saw. */
struct file_event {
    struct event_head head;
    struct lineage lineage;
    u64 ctime;
    u32 inner_length;
    u32 truncated;
    char text[2][PATH_BYTES];
    char slack[NAME_BYTES];
};

/* One for each CPU. */
struct counters {
    u64 syscalls;
    u64 anomalies;
    u64 anomalies_lost;
    u64 anomalies_limited;
    u64 rare_calls;
    u64 delays;
    u64 delays_audited;
    u64 delays_skipped;
    u64 execs_refused;
    u64 execs_audited;
    u64 calls_excused;
    u64 records_lost;
    u64 evidence_refused;
    u64 notices_lost;
    u64 notices_limited;
    u64 unwatched_calls;
    u64 threads_refused;
    u64 profiles_refused;
    u64 pairs_refused;
    u64 lineage_refused;
    u64 scripts_missed;
    u64 windows_cut;
    u64 handlers_too_deep;
    u64 handlers_by_kretprobe;
    u64 handlers_by_tracepoint;
    u64 padding[7]; /* to whole cache lines */
};

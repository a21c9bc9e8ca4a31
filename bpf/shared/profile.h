/* A profile, and the file that it belongs to. */
#pragma once

/* A call's code is below CALL_CODES; ebph/model/calls/ assigns them. Code 0 is "no call". */
#define CALL_CODES 640
#define PAGE_SIDE 64
#define PAGE_BYTES 4096
#define GRID_SIDE 10
#define GRID_PAGES 100
#define SEGMENT_BLOCKS 256
#define TRIGRAM_BYTES 6080
#define TRIGRAM_PAGE 0 /* its index in `pages`, which is free since the first page needs none */

#define REF_EXCLUDED 1 /* in place of a ref: the file is to have no profile */

enum status {
    STATUS_TRAINING,
    STATUS_FROZEN,
    STATUS_NORMAL,
    STATUS_LOCKED,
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

/* The keys that find a replaced file's profile: hashes of its path and of its inode. */
struct lineage {
    u64 place;
    u64 inode;
};

/*
 * A "ref" identifies a profile for its lifetime: a serial number in the upper half, and the index
 * of its block in the lower. A block that is freed and reused gets a different ref.
 */
struct profile_head {
    /* First cache line: changes only when something is new. */
    u64 stamp; /* see detect/budget.h */
    u64 ref;   /* 0 once deleted */
    u64 status;
    u64 resets;     /* how often an operator has reset it */
    u64 growths;    /* how often new pairs have set `last_mod` back to 0 */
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
    u64 event_full_at; /* boot time at which its token bucket for anomalies is full again */
    u64 announced;     /* the file's ctime at its last event; 0 to send the event again */
    s64 due;           /* frozen: boot time at which it turns normal */
    s64 normal_at;     /* wall time at which it last turned normal; 0 for never */
    u64 parent;        /* ref of the profile of the file that this one replaced */
    u64 inherited;     /* whether it began as a copy of the parent */
    struct file_id file;
    u64 normal_count; /* `count` when it last turned normal */
    u64 trigram_count;
    u64 rare_full_at;     /* the same as `event_full_at`, for rare calls */
    u64 response_full_at; /* the same as `event_full_at`, for responses */
    u64 response;         /* an enum response */
    u64 may_respond;      /* the daemon has seen its path, and `protect` does not list it */
    char name[72];
};

/*
 * A profile gives its calls ids from 1, in the order in which it first sees them. The byte at
 * [row][column] holds the distances at which call `row` followed call `column`. That table is a
 * grid of square pages. The first page, for ids below PAGE_SIDE, is in the profile's own block.
 * Each other page is an overflow page: the `pairs` of another block, allocated when first needed.
 * The second signal's counters also use an overflow page.
 */
struct block {
    struct profile_head head;
    u8 pairs[2][PAGE_BYTES]; /* training, testing */
    u16 ids[CALL_CODES];
    u32 pages[GRID_PAGES]; /* the index of each overflow page's block, or 0 */
    u64 changing;          /* see begin_change() in detect/lifecycle.h */
    u64 evidence_full_at;  /* the bucket of bytes for may_record_low() in record/recordings.h */
    u8 padding[32];        /* to whole cache lines */
};

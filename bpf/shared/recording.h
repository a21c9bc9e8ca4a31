/* Recordings, and the caches in which their records gather. */
#pragma once
#include "events.h"

#define INCIDENT_GAP_SECONDS 10
#define CACHE_BYTES 16384
#define WAKE_BYTES 262144 /* the daemon is woken each time this many bytes are sent */
/*
 * Recordings of evidence at once. Low-severity findings can fill half, and medium ones three
 * quarters. Past that, a finding is reported without evidence, and counts in evidence_refused.
 */
#define MAX_RECORDINGS 1024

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
    u64 charged_ref; /* the profile whose low-severity finding began it, or 0 */
};

/* Which threads an operator's record session covers. */
enum session_scope {
    SESSION_SCOPE_UNDER,
    SESSION_SCOPE_CGROUP,
    SESSION_SCOPE_ALL,
};

/*
 * Each CPU has two caches. A record starts within CACHE_BYTES, and may run on into the slack.
 * `struct chunk` is part of the file format, so it is generated from ebph/recording/format.py.
 */
struct cache {
    u64 lock;
    u64 last_time;
    u32 last_tid;
    u32 weight;
    u64 widths_at; /* for the current record: where its width bits are, and the next field */
    u64 field;
    struct chunk chunk;
    u8 data[CACHE_BYTES];
    u8 slack[PATH_BYTES];
    u8 padding[64];
};

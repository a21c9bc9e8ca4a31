/*
 * The one struct that the daemon and the programs both write, grouped by feature. The daemon writes
 * a field unless its comment says otherwise. Durations are in nanoseconds.
 */
#pragma once
#include "profile.h"
#include "recording.h"

/* Who is watched. */
struct control_scope {
    u64 daemon;   /* its PID */
    u64 guardian; /* its PID, or 0 */
    u64 monitoring;
    s64 max_threads;
    u64 under; /* the PID given to --under; the kernel clears it when that process ends */
};

enum settle_on {
    SETTLE_ON_PAIRS,
    SETTLE_ON_STEPS,
    SETTLE_ON_AUTO,
};

struct control_detect {
    u64 normal_wait;
    u64 normal_factor; /* in thousandths */
    u64 anomaly_limit;
    u64 tolerize_limit;
    u64 settle_on; /* an enum settle_on */
    u64 rarity;
    u64 rarity_limit;
};

struct control_report {
    u64 event_interval;
    u64 event_burst;
    u64 log_sequences;
};

struct control_respond {
    u64 mode; /* an enum response */
    /* If these do not allow it, `enforce` only audits. They are cleared when the daemon exits. */
    u64 hold_until;    /* boot time; the daemon keeps renewing it, since only it can end a hold */
    u64 refuses_execs; /* by a thread's LFC */
    u64 refuses_programs; /* by a locked baseline */
    u64 delay_unit;
    u64 max_delay;
    u64 exec_limit;
    u64 ignores_low; /* respond only once a thread's incident is medium or high */
};

/* The record session that an operator started. */
struct control_session {
    u64 tag;    /* has its top bit set, unlike a tag of evidence; 0 if there is no session */
    u64 scope;  /* an enum session_scope */
    u64 pid;    /* the process that the operator named; the kernel clears it when that ends */
    u64 client; /* the PID that asked, which is not recorded */
    u64 every_call;
    struct recording recording; /* the kernel adds to `lost` */
};

struct control_identity {
    u64 max_profiles;
    u64 inherit;
    u64 scripts;
    u64 seed;
    s64 profile_offset;   /* profiles loaded minus profiles deleted */
    u64 profiles_created; /* counted by the kernel */
    u64 serials;          /* the next even serial number, which the kernel takes for a new ref */
};

struct control_record {
    u64 evidence_time; /* 0 for no evidence */
    u64 evidence_size;
    u64 evidence_tags;  /* how many the kernel has given out */
    u64 evidence_begun; /* recordings; counted by the kernel */
    u64 evidence_ended;
    u64 ring_bytes; /* how many the kernel has sent to the ring */
};

struct control_access {
    u64 enabled;
    u64 repeated; /* set by the kernel when it has counted a repeat */
};

enum result {
    RESULT_UNANSWERED,
    RESULT_DONE,
    RESULT_NO_PROFILE,
    RESULT_LOCKED,
    RESULT_NOT_LOCKED,
    RESULT_NEVER_NORMAL,
    RESULT_NOTHING_LEARNT,
    RESULT_BUSY, /* another CPU is changing the profile: ask again */
    RESULT_NO_FILE,
    RESULT_FULL,
    RESULT_HAS_PROFILE, /* the thread to adopt already has a profile */
};

/* The kernel's answer to the last command. Only the commands on files set more than `result`. */
struct control_answer {
    u64 result;
    u64 ref;
    struct file_id file;
    struct lineage lineage;
};

struct control {
    struct control_scope scope;
    struct control_detect detect;
    struct control_report report;
    struct control_respond respond;
    struct control_session session;
    struct control_identity identity;
    struct control_record record;
    struct control_access access;
    struct control_answer answer;
    s64 wall_offset;  /* wall time minus boot time */
    u64 blocks_taken; /* from `free_blocks`, counted by the kernel */
    u64 preemption;   /* an enum preemption, found out by the kernel */
};

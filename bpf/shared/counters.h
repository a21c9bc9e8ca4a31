/* What happened, and what was lost or refused. Each CPU has its own copy. */
#pragma once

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
    u64 evidence_limited;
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
    u64 accesses_missed;
    u64 accesses_unlearnt;
    u64 accesses_unplaced;
    u64 origins_refused;
    u64 names_in_doubt;
    u64 hook_runs_skipped;
};

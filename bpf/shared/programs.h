/* What the daemon must know to load the programs. */
#pragma once

#define HOOK_COPIES 3 /* of each process hook's program, where programs can be preempted */

/* Fixed when a program is loaded, so that the verifier removes the code that is not needed. */
#define OPTION_MARK 1869640809
/* In the number of a helper, this bit says that the rest is the BTF ID of a kernel function. */
#define KERNEL_FUNCTION_MARK 1073741824
enum option {
    OPTION_UNDER,
    OPTION_CGROUP,
    OPTION_PERF_EVENT, /* the programs on calls are attached through perf events */
    OPTION_FEXIT,      /* they are on fexit instead: see hooks/access_calls.c */
    OPTION_COPY,       /* which copy of a process hook's program this is, from 0 */
    OPTION_BUCKETS,    /* the number of buckets in the cache of sightings: a power of two */
};

/* The programs that on_sys_exit() passes a call to. Each is in stages/, as on_NAME(). */
enum stage {
    STAGE_RESUME, /* must be 0: an access goes here unless its `next_stage` is set */
    STAGE_DESCRIBE,
    STAGE_ACCESS,
    STAGE_RUN,
    STAGE_NAME,
    STAGE_LOOK_UP,
    STAGE_FOUND,
    STAGE_SOCKET,
    STAGE_DATAGRAMS,
    STAGE_USE_SOCKET,
    STAGE_FIND_SOCKET,
    STAGE_SOCKET_PATH,
    STAGE_WRITE_PATH,
    STAGE_RUNTIME,
    STAGE_CHOOSE_ORIGIN,
    STAGE_ENTER_ORIGIN,
    STAGE_FIND_CLIENT,
    STAGE_ANNOUNCE,
    STAGE_CHECK_PROGRAM,
    STAGE_CHECK_CACHE,
    STAGE_SEND,
    STAGE_FOLLOW_LOADER,
    STAGE_CHANGE_PROFILE,
    STAGE_START_PROGRAM,
    STAGE_CONTINUE,
    STAGE_JUDGE,
    STAGE_TURN_NORMAL,
    STAGE_CLASSIFY,
    STAGE_REPORT,
    STAGE_TOLERIZE,
    STAGE_LEARN,
    STAGE_ABSORB,
    STAGE_ADVANCE,
    STAGE_FIND_PLACES,
    STAGE_RECORD,
};

/* The stages of an io_uring request, which RING_HOOKS programs share. See hooks/rings.c. */
#define RING_HOOKS 3
enum ring_stage {
    RING_STAGE_TAKE,
    RING_STAGE_LOOK_UP,
    RING_STAGE_FOUND,
    RING_STAGE_SEND,
};

/* Whether this kernel can preempt a tracepoint's program. See hooks/preemption.c. */
enum preemption {
    PREEMPTION_UNKNOWN,
    PREEMPTION_NEVER,
    PREEMPTION_POSSIBLE,
};

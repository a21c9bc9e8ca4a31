/* What the daemon must know to load the programs. */
#pragma once

#define HOOK_COPIES 3 /* of each process hook's program, where programs can be preempted */

/* Fixed when a program is loaded, so that the verifier removes the code that is not needed. */
#define OPTION_MARK 1869640809
/* Set in the number of a helper, it makes the rest the BTF ID of a function of the kernel's. */
#define KERNEL_FUNCTION_MARK 1073741824
enum option {
    OPTION_UNDER,
    OPTION_CGROUP,
    OPTION_PERF_EVENT, /* the programs on calls are attached through perf events */
    OPTION_FEXIT,   /* they are at the return of some calls' functions: see hooks/access_calls.c */
    OPTION_COPY,    /* which copy of a process hook's program this is, from 0 */
    OPTION_BUCKETS, /* how many the cache of sightings has: a power of two */
};

/* The programs that on_sys_exit() hands a call on to. Each is in stages/, as on_NAME(). */
enum stage {
    STAGE_RESUME, /* must be 0, which is the `then` that every access begins with */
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
    STAGE_TRACE_SOCKET,
    STAGE_TRACE,
    STAGE_RUNTIME,
    STAGE_PLACE,
    STAGE_ENTER,
    STAGE_ANNOUNCE,
    STAGE_PERMIT,
    STAGE_SIGHT,
    STAGE_SEND,
    STAGE_LOAD,
    STAGE_ARRIVE,
    STAGE_JOIN,
    STAGE_TAKE,
    STAGE_JUDGE,
    STAGE_RIPEN,
    STAGE_WEIGH,
    STAGE_REPORT,
    STAGE_TOLERIZE,
    STAGE_LEARN,
    STAGE_ABSORB,
    STAGE_SETTLE,
    STAGE_LOCATE,
    STAGE_RECORD,
};

/* The stages of a request of io_uring, which RING_HOOKS programs lead to. See hooks/rings.c. */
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

/* The modes of response, and the processes that are held. */
#pragma once

enum response {
    RESPONSE_DEFAULT, /* of a profile: as the setting says */
    RESPONSE_OFF,
    RESPONSE_AUDIT,
    RESPONSE_ENFORCE,
};

/* A process that is stopped as a response. The entry is removed when any SIGCONT continues it. */
struct hold {
    u64 due;     /* boot time */
    u64 started; /* boot time of the process, which tells it from a later one with its PID */
    u64 ref;
    u32 stopped; /* our SIGSTOP has been sent */
    u32 foreign; /* someone else has sent it a signal that stops it */
    u32 owed;    /* other stop signals that are pending, which our SIGCONT would discard */
    u32 child;   /* the held child that it stopped itself for, or 0 if we stopped it */
};

/* Where a call has the names of its files. ebph/kernel/accesses/names.py lists the calls. */
#pragma once

#define NAMES_IN_A_CALL 2
#define NAMED_IF_NATIVE 1 /* the bits of `named_numbers` */
#define NAMED_IF_COMPAT 2

/* What a call does with its names. */
enum act {
    ACT_NONE,
    ACT_CHANGE,      /* the file, through a last link unless its flags say otherwise */
    ACT_CHANGE_NAME, /* makes or changes the name itself, even if it is a link */
    ACT_TRUNCATE,    /* its flags are the new length */
    ACT_MAKE_FOLDER,
    ACT_REMOVE, /* a file, unless its flags say otherwise */
    ACT_REMOVE_FOLDER,
    ACT_RENAME,
    ACT_LINK,
    ACT_OPEN,
    ACT_OPEN_HOW, /* its flags are in a `struct open_how` */
    ACT_RUN,
};

/* Arguments are numbered from 1, and 0 is one that the call does not have. */
struct named_call {
    u8 act;
    u8 flags;
    u8 names[NAMES_IN_A_CALL];   /* the name that it makes or changes; then the old name */
    u8 folders[NAMES_IN_A_CALL]; /* the descriptor that each is relative to, or that replaces it */
    u8 target;                   /* what a new link leads to */
    u8 padding;
};

/* What ebph_submit() can ask of the kernel side. Each has a function of its name in libebph.c. */
#pragma once

enum command {
    COMMAND_NORMALIZE,
    COMMAND_TOLERIZE,
    COMMAND_SENSITIZE,
    COMMAND_RESET,
    COMMAND_DELETE,
    COMMAND_LOCK,
    COMMAND_UNLOCK,
    COMMAND_RIPEN,
    COMMAND_DISCARD,
    COMMAND_TEACH_PAIR,
    COMMAND_TEACH_TRIGRAM,
    COMMAND_IDENTIFY,
    COMMAND_ENROL,
    COMMAND_ADOPT,
    COMMAND_PAUSE,
    COMMAND_FORGET,
    COMMAND_PARDON,
};

/* A library to preload. If INTRUDE is set, its constructor makes calls and ends the process. */
#include <stdlib.h>
#include <unistd.h>

__attribute__((constructor)) static void intrude(void)
{
    if (!getenv("INTRUDE"))
        return;
    getsid(0);
    getpgid(0);
    _exit(0);
}

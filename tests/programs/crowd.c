/* Usage: crowd THREADS. Starts that many, and then pauses like play's ".". */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static void *idle(void *unused)
{
    pause();
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 16);
    for (int left = argc > 1 ? atoi(argv[1]) : 0; left; left--)
        if (pthread_create(&thread, &small, idle, NULL))
            return 1;
    char byte = '.';
    return write(1, &byte, 1) != 1 || read(0, &byte, 1) < 0;
}

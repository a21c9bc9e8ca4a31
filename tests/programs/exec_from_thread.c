/* A thread that is not the leader executes the arguments. */
#include <pthread.h>
#include <unistd.h>

static void *execute(void *arguments)
{
    execv(*(char **)arguments, arguments);
    _exit(1);
}

int main(int argc, char **argv)
{
    pthread_t thread;
    if (argc > 1 && !pthread_create(&thread, NULL, execute, argv + 1))
        pause();
    return 1;
}

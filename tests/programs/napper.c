/*
 * Sleeps and wakes ROUNDS times three, with other calls after each of the three sleeps, so that any
 * calls that go unseen would leave a new pair. One waking forks, and one runs a signal handler.
 *
 * Usage: napper ROUNDS
 */
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void nap(void)
{
    usleep(200);
}

static void on_signal(__attribute__((unused)) int number)
{
    getpgrp();
    nap();
    getsid(0);
}

int main(int argc, char **argv)
{
    signal(SIGUSR1, on_signal);
    for (int rounds = argc > 1 ? atoi(argv[1]) : 0; rounds > 0; rounds--) {
        nap();
        getppid();
        getuid();
        nap();
        geteuid();
        raise(SIGUSR1);
        getgid();
        nap();
        getegid();
        if (!fork()) {
            getpid();
            _exit(0);
        }
        wait(NULL);
    }
    return 0;
}

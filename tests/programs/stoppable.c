/*
 * Takes stop signals in the way that its argument names. For each byte of its input it makes the
 * call with that number, and writes a dot. The byte `u` unblocks the signals instead, and a handler
 * writes `h`. A second thread only sleeps.
 *
 * Usage: stoppable default|ignored|handled|blocked|blocked-in-leader|leader-gone
 */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static sigset_t stops;

static void say(const char *letter)
{
    if (write(1, letter, 1) != 1)
        exit(1);
}

static void on_stop(__attribute__((unused)) int number)
{
    say("h");
}

static void *sleep_on(void *unused)
{
    for (;;)
        pause();
    return unused;
}

static void *obey(__attribute__((unused)) void *unused)
{
    unsigned char byte;
    for (say("."); read(0, &byte, 1) == 1; say("."))
        if (byte == 'u')
            pthread_sigmask(SIG_UNBLOCK, &stops, NULL);
        else
            syscall(byte);
    exit(0);
}

int main(int argc, char **argv)
{
    const char *way = argv[argc - 1];
    pthread_t thread;
    for (int number = SIGTSTP; number <= SIGTTOU; number++) {
        sigaddset(&stops, number);
        signal(number, !strcmp(way, "ignored")   ? SIG_IGN
                       : !strcmp(way, "handled") ? on_stop
                                                 : SIG_DFL);
    }
    pthread_sigmask(strcmp(way, "blocked") ? SIG_UNBLOCK : SIG_BLOCK, &stops, NULL);
    if (!strcmp(way, "leader-gone")) {
        pthread_create(&thread, NULL, obey, NULL);
        pthread_exit(NULL);
    }
    pthread_create(&thread, NULL, sleep_on, NULL);
    if (!strcmp(way, "blocked-in-leader"))
        pthread_sigmask(SIG_BLOCK, &stops, NULL);
    obey(NULL);
}

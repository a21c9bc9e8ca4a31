/*
 * Makes the call numbered by each byte of its input, in a child. That child's other thread and its
 * parent wait in epoll_wait, which a stop interrupts, and both react to that and to the signals.
 */
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

static void react(int number)
{
    (void)number;
    getpgrp();
    getsid(0);
}

static void *idle(void *unused)
{
    struct epoll_event event;
    for (int poller = epoll_create1(0);; getpriority(PRIO_PROCESS, 0))
        epoll_wait(poller, &event, 1, -1);
    return unused;
}

int main(void)
{
    pthread_t thread;
    signal(SIGCHLD, react);
    signal(SIGCONT, react);
    if (fork())
        idle(NULL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    pthread_create(&thread, NULL, idle, NULL);
    for (unsigned char call; write(STDOUT_FILENO, ".", 1) && read(STDIN_FILENO, &call, 1) == 1;)
        syscall(call);
    return 0;
}

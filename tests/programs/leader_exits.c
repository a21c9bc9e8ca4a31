/* The leader exits. The other thread then pauses like play's ".", and calls getppid. */
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

static volatile int leader_lives = 1;

static void *outlive(void *unused)
{
    char byte = '.';
    while (leader_lives)
        continue;
    if (write(1, &byte, 1) == 1 && read(0, &byte, 1) >= 0)
        getppid();
    _exit(unused != NULL);
}

int main(void)
{
    pthread_t thread;
    syscall(SYS_set_tid_address, &leader_lives);
    pthread_create(&thread, NULL, outlive, NULL);
    syscall(SYS_exit, 0);
}

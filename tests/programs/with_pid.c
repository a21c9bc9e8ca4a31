/* Usage: with_pid PID COMMAND... Runs the command with a PID that is free again. */
#include <linux/sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    pid_t pid = argc > 2 ? atoi(argv[1]) : 0;
    struct clone_args how = {.exit_signal = SIGCHLD, .set_tid = (long)&pid, .set_tid_size = 1};
    if (!syscall(SYS_clone3, &how, sizeof(how))) {
        execv(argv[2], argv + 2);
        _exit(1);
    }
    int status;
    return wait(&status) != pid || status;
}

/*
 * Usage: micro NAME MILLISECONDS [START]
 * Repeats one operation, and prints the median of its mean nanoseconds over slices of that time.
 * For `anomalies`, whose cost comes in bursts, it prints the mean.
 * START, in seconds on the monotonic clock, makes several of them begin together.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define SLICES 15
#define RING 64

static int zero, null, there[2], back[2];
static char byte, *self;

static void check(long result)
{
    if (result < 0) {
        perror("micro");
        exit(1);
    }
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static void handle(int number)
{
    byte = number;
}

static void op_getppid(void)
{
    getppid();
}

/* What a profile is taught before op_anomalies(): every pair there but those that end in getuid. */
static void op_lesson(void)
{
    for (int i = 0; i < 8; i++)
        getpid();
    getuid();
    for (int i = 0; i < 16; i++)
        getppid();
}

/* A thousand calls, of which one is out of order. */
static void op_anomalies(void)
{
    for (int i = 0; i < 999; i++) {
        getppid();
        if (i == 500)
            getuid();
    }
}

static void op_read(void)
{
    check(read(zero, &byte, 1));
}

static void op_write(void)
{
    check(write(null, &byte, 1));
}

static void op_stat(void)
{
    check(stat("/dev/null", &(struct stat){0}));
}

static void op_open_close(void)
{
    check(close(open("/dev/null", O_RDONLY)));
}

static void op_open_close_file(void)
{
    check(close(open(self, O_RDONLY)));
}

static void op_select(void)
{
    fd_set set = {0};
    FD_SET(null, &set);
    check(select(null + 1, NULL, &set, NULL, &(struct timeval){0}));
}

static void op_signal_install(void)
{
    check(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handle}, NULL));
}

static void op_signal_handler(void)
{
    static pid_t pid;
    check(kill(pid ? pid : (pid = getpid()), SIGUSR1));
}

static void spawn(char *const arguments[])
{
    if (!fork())
        _exit(arguments ? execv(*arguments, arguments) : 0);
    check(wait(NULL));
}

static void op_fork_exit(void)
{
    spawn(NULL);
}

static void op_fork_exec(void)
{
    spawn((char *[]){self, NULL});
}

static void op_fork_sh(void)
{
    spawn((char *[]){"/bin/sh", "-c", self, NULL});
}

static void op_round_trip(void)
{
    check(write(there[1], &byte, 1));
    check(read(back[0], &byte, 1));
}

/* Sixteen calls in a random order. The last eight fail at once, since no descriptor is -1. */
static void mixed_calls(void)
{
    static const long calls[] = {SYS_getpid, SYS_getppid, SYS_getuid,   SYS_geteuid,
                                 SYS_getgid, SYS_getegid, SYS_gettid,   SYS_getpgrp,
                                 SYS_close,  SYS_lseek,   SYS_fstat,    SYS_fcntl,
                                 SYS_dup,    SYS_fchdir,  SYS_shutdown, SYS_ioctl};
    for (int i = 0; i < 16; i++)
        syscall(calls[rand() % 16], -1, 0, 0);
}

/* Hands the CPU round a ring of processes, each another executable, so that caches go cold. */
static void op_mix(void)
{
    mixed_calls();
    op_round_trip();
}

static void relay(int from, int to, int mixing)
{
    while (read(from, &byte, 1) == 1) {
        if (mixing)
            mixed_calls();
        check(write(to, &byte, 1));
    }
    _exit(0);
}

static void start_echo(int sockets)
{
    check(sockets ? socketpair(AF_UNIX, SOCK_STREAM, 0, there) : pipe(there));
    check(sockets ? socketpair(AF_UNIX, SOCK_STREAM, 0, back) : pipe(back));
    if (!fork()) {
        close(there[1]);
        relay(there[0], back[1], 0);
    }
}

/* The members are the files SELF.1 to SELF.63. */
static void start_ring(void)
{
    check(pipe2(there, O_CLOEXEC));
    back[0] = there[0];
    for (int i = 1; i < RING; i++) {
        char path[4096];
        int from = back[0];
        snprintf(path, sizeof(path), "%s.%d", self, i);
        check(pipe2(back, O_CLOEXEC));
        if (!fork() && dup2(from, 0) == 0 && dup2(back[1], 1) == 1)
            check(execl(path, path, "relay", NULL));
        close(back[1]);
    }
}

static const struct {
    const char *name;
    void (*run)(void);
} operations[] = {
    {"getppid", op_getppid},
    {"lesson", op_lesson},
    {"anomalies", op_anomalies},
    {"read", op_read},
    {"write", op_write},
    {"stat", op_stat},
    {"open/close", op_open_close},
    {"open/close file", op_open_close_file},
    {"select", op_select},
    {"signal install", op_signal_install},
    {"signal handler", op_signal_handler},
    {"fork+exit", op_fork_exit},
    {"fork+exec", op_fork_exec},
    {"fork+sh", op_fork_sh},
    {"pipe", op_round_trip},
    {"socket", op_round_trip},
    {"mix", op_mix},
};

static int ascending(const void *a, const void *b)
{
    return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b);
}

static double measure(void (*run)(void), double nanoseconds)
{
    double means[SLICES], sum = 0;
    long batch = 1;
    for (int slice = 0; slice < SLICES;) {
        double began = now();
        for (long i = 0; i < batch; i++)
            run();
        double spent = now() - began;
        if (!slice && spent < nanoseconds / SLICES * 0.7)
            batch *= 2;
        else
            sum += means[slice++] = spent / batch;
    }
    qsort(means, SLICES, sizeof(*means), ascending);
    return run == op_anomalies ? sum / SLICES : means[SLICES / 2];
}

int main(int argc, char **argv)
{
    if (argc == 2)
        relay(0, 1, 1);
    if (argc < 3)
        return 0; /* as the program that fork+exec runs */
    self = argv[0];
    check(zero = open("/dev/zero", O_RDONLY));
    check(null = open("/dev/null", O_WRONLY));
    op_signal_install();
    for (size_t i = 0; i < sizeof(operations) / sizeof(*operations); i++) {
        if (strcmp(argv[1], operations[i].name))
            continue;
        if (operations[i].run == op_round_trip)
            start_echo(!strcmp(argv[1], "socket"));
        if (operations[i].run == op_mix)
            start_ring();
        while (argc > 3 && now() < atof(argv[3]) * 1e9)
            continue;
        printf("%f\n", measure(operations[i].run, atof(argv[2]) * 1e6));
        return 0;
    }
    return 2;
}

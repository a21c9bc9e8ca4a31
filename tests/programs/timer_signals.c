/*
 * Loops over five calls until its handler, which makes two others, has run SIGNALS times. The
 * timer is set again in each round, to a random delay. With "jump" the handler never returns, and
 * with "altstack" it has a stack of its own.
 *
 * Usage: timer_signals SIGNALS SEED [jump] [altstack]
 */
#include <errno.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

static volatile sig_atomic_t handled;
static sigjmp_buf landing;
static int jumps;

/* Places for uprobes. A kernel that makes a trampoline's call of a nop takes one of these two. */
long probed(long result);
#define PLACE(name) ".globl " name "; .type " name ", @function; .size " name ", 1; " name ":"
#ifdef __x86_64__
#define PASS_ON "mov %rdi, %rax\n"
#define NOP5 ".byte 0x0f, 0x1f, 0x44, 0, 0\n"
#define NOP10 ".byte 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0\n"
#else
#define PASS_ON "mov x0, x0\n"
#define NOP5 "nop\n"
#define NOP10 "nop\n"
#endif
__asm__(".text; .p2align 5\n" PLACE("probed") PASS_ON PLACE("nop5") NOP5 PLACE("nop10") NOP10
        "ret");

static void on_alarm(int number)
{
    getegid();
    probed(0);
    getpgrp();
    handled += number == SIGALRM;
    if (jumps)
        siglongjmp(landing, 1);
}

static void round_of_calls(void)
{
    getpid();
    getppid();
    probed(-ENOSYS);
    getuid();
    geteuid();
    probed(1);
    getgid();
}

int main(int argc, char **argv)
{
    char above[1 << 16]; /* above the interrupted code's stack, unlike an ordinary handler's */
    struct sigaction action = {.sa_handler = on_alarm};
    for (int i = 3; i < argc; i++) {
        jumps |= !strcmp(argv[i], "jump");
        if (!strcmp(argv[i], "altstack"))
            action.sa_flags = SA_ONSTACK;
    }
    sigaltstack(&(stack_t){.ss_sp = above, .ss_size = sizeof(above)}, NULL);
    sigaction(SIGALRM, &action, NULL);
    srand(atoi(argv[2]));
    sigsetjmp(landing, 1);
    while (handled < atoi(argv[1])) {
        int before = handled;
        for (int i = 0; i < 3; i++)
            round_of_calls();
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 1 + rand() % 30}, NULL);
        for (int i = 0; i < 3 || handled == before; i++)
            round_of_calls();
    }
    return 0;
}

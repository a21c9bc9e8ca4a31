/*
 * Makes exactly the calls that its arguments spell. A seccomp filter refuses them all, so any
 * number is harmless. After execve, prctl, seccomp and rt_sigaction, each argument is one of:
 *
 *   N       call number N             iN      call N through int 0x80
 *   ( ... ) inside a signal handler   { ... } in a forked child, which is waited for
 *   [N ... ] N times over             .       write a byte to stdout, and read one from stdin
 *
 * On arm64 there is no iN, and N is still x86-64's number, for the call of the same name.
 */
#include <asm/unistd.h>
#include <linux/filter.h>
#include <linux/prctl.h>
#include <linux/seccomp.h>
#include <stddef.h>

#define REAL 0x5eed /* as the sixth argument, lets a call through */
#define SIGTRAP 5
#define SIGCHLD 17
#define SA_SIGINFO 4
#define PC_IN_CONTEXT 55 /* in words, on arm64 */
#define SA_RESTORER_NODEFER 0x44000000
#define ENOSYS 38

static char **next;

static void play(void);
void restore(void);

#ifdef __x86_64__
static long call(long number, long a, long b, long c, long d, long pass)
{
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = 0, r9 __asm__("r9") = pass;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

__asm__("restore: mov $0x5eed, %r9d; mov $15, %eax; syscall\n"
        ".globl _start\n"
        "_start: xor %ebp, %ebp; lea 16(%rsp), %rdi; call begin");

#define TRAP() __asm__ volatile("sub $128, %%rsp; int3; add $128, %%rsp" : : : "memory")
#define COMPAT_CALL(number)                                                                        \
    __asm__ volatile("int $0x80" : "+a"(number) : : "r8", "r9", "r10", "r11", "memory")
#define FORK() call(__NR_fork, 0, 0, 0, 0, REAL)
#define OWN_NUMBER(number) (number)
#define HANDLER play
#else
static long call(long number, long a, long b, long c, long d, long pass)
{
    register long x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c;
    register long x3 __asm__("x3") = d, x5 __asm__("x5") = pass, x8 __asm__("x8") = number;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x1), "r"(x2), "r"(x3), "r"(x5), "r"(x8) : "memory");
    return x0;
}

__asm__("restore: mov x5, 0x5eed; mov x8, 139; svc 0\n"
        ".globl _start\n"
        "_start: add x0, sp, 16; bl begin");

static const short own_numbers[] = {
#include "numbers.h"
};

static long own_number(long number)
{
    return (unsigned)number < sizeof(own_numbers) / sizeof(short) ? own_numbers[(int)number]
                                                                  : number;
}

/* The program counter in a handler's context still points at the breakpoint. */
static void step_and_play(__attribute__((unused)) int signal, __attribute__((unused)) void *info,
                          long *context)
{
    context[PC_IN_CONTEXT] += 4;
    play();
}

#define TRAP() __asm__ volatile("brk 0" : : : "memory")
#define COMPAT_CALL(number) call(__NR_exit_group, 2, 0, 0, 0, REAL)
#define FORK() call(__NR_clone, SIGCHLD, 0, 0, 0, REAL)
#define OWN_NUMBER own_number
#define HANDLER step_and_play
#endif

static long number_in(const char *text)
{
    long value = 0, sign = *text == '-' ? -1 : 1;
    for (text += sign < 0; *text; text++)
        value = value * 10 + *text - '0';
    return sign * value;
}

static void skip_child(void)
{
    for (int depth = 1; depth; next++)
        depth += (**next == '{') - (**next == '}');
}

static void play(void)
{
    while (*next) {
        char *word = *next++, **body = next;
        long number = number_in(word + 1);
        switch (*word) {
        case ')':
        case '}':
        case ']':
            return;
        case '(':
            TRAP();
            break;
        case '{':
            if (!FORK()) {
                play();
                call(__NR_exit_group, 0, 0, 0, 0, REAL);
            }
            call(__NR_wait4, -1, 0, 0, 0, REAL);
            skip_child();
            break;
        case '[':
            while (number--) {
                next = body;
                play();
            }
            break;
        case '.':
            call(__NR_write, 1, (long)word, 1, 0, REAL);
            call(__NR_read, 0, (long)&number, 1, 0, REAL);
            break;
        case 'i':
            COMPAT_CALL(number);
            break;
        default:
            call(OWN_NUMBER(number_in(word)), 0, 0, 0, 0, 0);
        }
    }
}

void begin(char **arguments)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[5])),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, REAL, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
    };
    struct sock_fprog filter = {sizeof(rules) / sizeof(*rules), rules};
    long action[] = {(long)HANDLER, SA_RESTORER_NODEFER | SA_SIGINFO, (long)restore, 0};
    call(__NR_prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, REAL);
    if (call(__NR_seccomp, SECCOMP_SET_MODE_FILTER, 0, (long)&filter, 0, REAL))
        call(__NR_exit_group, 1, 0, 0, 0, REAL);
    call(__NR_rt_sigaction, SIGTRAP, (long)action, 0, 8, REAL);
    next = arguments;
    play();
    call(__NR_exit_group, 0, 0, 0, 0, REAL);
}

/*
 * Makes one system call, and ends with its errno: by_number native|i386 NUMBER ARGUMENT...
 * An argument is a number, `@PATH` for a descriptor that is open for reading, or else a text.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define ARGUMENTS 6
#define TEXT_BYTES 4096

#ifndef __x86_64__
#define MAP_32BIT 0
#endif

/* A text is copied to where a 32-bit pointer reaches it. */
static long value_of(const char *argument)
{
    if (argument[0] && !argument[strspn(argument, "-0123456789")])
        return atoi(argument);
    if (argument[0] == '@')
        return open(argument + 1, O_RDONLY);
    char *text = mmap(NULL, TEXT_BYTES, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
    return (long)strncpy(text, argument, TEXT_BYTES - 1);
}

#ifdef __x86_64__
static int i386_call(long number, const long *values)
{
    register long sixth __asm__("r12") = values[5];
    __asm__ volatile("xchg %%r12, %%rbp; int $0x80; xchg %%r12, %%rbp"
                     : "+a"(number), "+r"(sixth)
                     : "b"(values[0]), "c"(values[1]), "d"(values[2]), "S"(values[3]),
                       "D"(values[4])
                     : "memory", "r8", "r9", "r10", "r11");
    return (int)number < 0 ? -(int)number : 0;
}
#endif

int main(int count, char **words)
{
    long number = value_of(words[2]), values[ARGUMENTS] = {0};
    for (int i = 0; i < ARGUMENTS && i + 3 < count; i++)
        values[i] = value_of(words[i + 3]);
#ifdef __x86_64__
    if (!strcmp(words[1], "i386"))
        return i386_call(number, values);
#endif
    long result = syscall(number, values[0], values[1], values[2], values[3], values[4], values[5]);
    return result < 0 ? errno : 0;
}

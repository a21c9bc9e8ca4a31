/*
 * A program with a libc, which is built for each kind of loader. Each argument is one of:
 *
 *   N      call number N
 *   .      write a byte to stdout, and read one from stdin
 *   +FILE  dlopen FILE, and call its `getppid`
 *
 * It includes nothing, so that the 32-bit build needs no development files.
 */
long syscall(long number, ...);
long strtol(const char *text, char **end, int base);
long read(int fd, void *buffer, unsigned long size);
long write(int fd, const void *buffer, unsigned long size);
void *dlopen(const char *file, int flags);
void *dlsym(void *library, const char *name);

#define RTLD_NOW 2

int main(__attribute__((unused)) int argc, char **argv)
{
    for (char *word; (word = *++argv);) {
        if (*word == '+') {
            void *library = dlopen(word + 1, RTLD_NOW);
            if (!library)
                return 1;
            ((int (*)(void))dlsym(library, "getppid"))();
        } else if (*word != '.') {
            syscall(strtol(word, 0, 10), 0, 0, 0);
        } else if (write(1, word, 1) != 1 || read(0, word, 1) < 0) {
            return 1;
        }
    }
    return 0;
}

#ifdef __i386__
__asm__(".globl _start\n"
        "_start: pop %esi; mov %esp, %ecx; and $-16, %esp; push %eax; push %esp; push %edx\n"
        "push $0; push $0; push %ecx; push %esi; push $main; call __libc_start_main");
#endif

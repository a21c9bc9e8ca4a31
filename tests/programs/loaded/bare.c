/* A library that needs no libc, so that a static program can load it on any system. */
int getppid(void)
{
    long result = 110;
    __asm__ volatile("syscall" : "+a"(result) : : "rcx", "r11", "memory");
    return result;
}

/* A library that needs no libc, so that a static program can load it on any system. */
int getppid(void)
{
#ifdef __x86_64__
    long result = 110;
    __asm__ volatile("syscall" : "+a"(result) : : "rcx", "r11", "memory");
#else
    register long result __asm__("x0"), number __asm__("x8") = 173;
    __asm__ volatile("svc 0" : "=r"(result) : "r"(number) : "memory");
#endif
    return result;
}

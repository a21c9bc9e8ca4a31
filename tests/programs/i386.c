/* A 32-bit program: calls 20, 4 and 64, which in 64 bits would be writev, stat and semget. */
static void call(int number, int argument)
{
    __asm__ volatile("int $0x80" : "+a"(number) : "b"(argument), "c"(0), "d"(0) : "memory");
}

void _start(void)
{
    call(20, 0);
    call(4, -1);
    call(64, 0);
    call(1, 0);
}

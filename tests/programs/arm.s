@ A 32-bit program for arm64: calls 20, 4 and 64, which in 64 bits would be epoll_create1,
@ io_getevents and write. Before its last, it makes one of the calls that are private to ARM.
    .macro call number, argument
    ldr r7, =\number
    mov r0, #\argument
    svc #0
    .endm

    .globl _start
_start:
    call 20, 0
    call 4, -1
    call 64, 0
    call 0xf0005, 0
    call 1, 0

/*
 * Sends a datagram to each of some ports of 127.0.0.1, with one sendmmsg:
 * datagrams native|i386 PORT... As i386 it goes through socketcall, and connects to the first too.
 */
#include <netinet/in.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

#define MOST 256
#define I386_SOCKETCALL 102
#define CALL_CONNECT 3
#define CALL_SENDMMSG 20

/* All of it is where a 32-bit pointer reaches. */
struct memory {
    struct sockaddr_in addresses[MOST];
    struct mmsghdr messages[MOST];
    uint32_t i386_messages[MOST][8];
    uint32_t arguments[4];
};

#ifdef __x86_64__
static int socketcall(struct memory *memory, int call, int fd, void *pointer, int size)
{
    int result = I386_SOCKETCALL;
    memory->arguments[0] = fd;
    memory->arguments[1] = (uintptr_t)pointer;
    memory->arguments[2] = size;
    __asm__ volatile("int $0x80"
                     : "+a"(result)
                     : "b"(call), "c"(memory->arguments)
                     : "memory", "r8", "r9", "r10", "r11");
    return result;
}
#else
#define MAP_32BIT 0
#define socketcall(...) -1
#endif

int main(int count, char **words)
{
    struct memory *memory = mmap(NULL, sizeof(*memory), PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
    int fd = socket(AF_INET, SOCK_DGRAM, 0), ports = 0;
    for (; ports < MOST && ports + 2 < count; ports++) {
        struct sockaddr_in *address = &memory->addresses[ports];
        address->sin_family = AF_INET;
        address->sin_port = htons(atoi(words[ports + 2]));
        address->sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        memory->messages[ports].msg_hdr.msg_name = address;
        memory->messages[ports].msg_hdr.msg_namelen = sizeof(*address);
        memory->i386_messages[ports][0] = (uintptr_t)address;
        memory->i386_messages[ports][1] = sizeof(*address);
    }
    if (!strcmp(words[1], "native"))
        return sendmmsg(fd, memory->messages, ports, 0) != ports;
    if (socketcall(memory, CALL_CONNECT, fd, memory->addresses, sizeof(struct sockaddr_in)))
        return 1;
    return socketcall(memory, CALL_SENDMMSG, fd, memory->i386_messages + 1, ports - 1) != ports - 1;
}

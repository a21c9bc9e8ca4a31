/* Waits twice for a byte: in poll, which restart_syscall resumes, and in read, which runs anew. */
#include <poll.h>
#include <unistd.h>

int main(void)
{
    char byte = '.';
    return write(1, &byte, 1) != 1 || poll(&(struct pollfd){0, POLLIN, 0}, 1, 1000000) != 1 ||
           read(0, &byte, 1) != 1 || write(1, &byte, 1) != 1 || read(0, &byte, 1) != 1;
}

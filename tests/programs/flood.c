/* Usage: flood COUNT. Between two pauses, fails that many times to open the longest of paths. */
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int wait_for_byte(void)
{
    char byte = '.';
    return write(1, &byte, 1) != 1 || read(0, &byte, 1) < 0;
}

int main(int argc, char **argv)
{
    static char path[PATH_MAX];
    memset(path, 'x', sizeof(path) - 1);
    if (wait_for_byte())
        return 1;
    for (long count = argc > 1 ? atol(argv[1]) : 0; count; count--)
        open(path, O_RDONLY);
    return wait_for_byte();
}

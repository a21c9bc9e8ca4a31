/*
 * Usage: TITLE=TEXT retitle [WORD...]
 * Writes a title over its arguments and on into its environment, as servers do. It then pauses as
 * `play` does. With ODD in its environment, it makes one more call first.
 */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    char *title = strdup(getenv("TITLE")), *odd = getenv("ODD"), byte;
    memset(argv[0], 0, argv[argc - 1] + strlen(argv[argc - 1]) - argv[0]);
    strcpy(argv[0], title);
    if (odd)
        getppid();
    return write(1, ".", 1) != 1 || read(0, &byte, 1) < 0;
}

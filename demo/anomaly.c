/* Writes one line. Given any argument it writes another first, as a hidden feature would. */
#include <stdio.h>

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0); /* a write for each line, terminal or not */
    if (argc > 1)
        printf("A secret, for those who say %s.\n", argv[1]);
    puts("Nothing to see here.");
    return 0;
}

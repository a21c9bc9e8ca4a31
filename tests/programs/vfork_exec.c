/* Executes the arguments in a child of vfork. */
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc > 1 && !vfork()) {
        execv(argv[1], argv + 1);
        _exit(1);
    }
    int status;
    return wait(&status) < 0 || status;
}

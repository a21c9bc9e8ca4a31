/*
 * A forking server on the UNIX socket that its argument names. It greets each client, and for the
 * request "s" first has a shell write "shell".
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static void answer(int client)
{
    char request = 0;
    if (read(client, &request, 1) == 1 && request == 's') {
        dup2(client, STDOUT_FILENO);
        if (system("echo shell"))
            dprintf(client, "refused\n");
    }
    _exit(write(client, "hello\n", 6) != 6);
}

int main(int count, char **arguments)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    strncpy(address.sun_path, arguments[count - 1], sizeof(address.sun_path) - 1);
    signal(SIGCHLD, SIG_IGN);
    if (bind(listener, (struct sockaddr *)&address, sizeof(address)) || listen(listener, 8) ||
        write(STDOUT_FILENO, ".", 1) != 1)
        return 1;
    for (;;) {
        int client = accept(listener, NULL, NULL);
        if (!fork()) {
            signal(SIGCHLD, SIG_DFL);
            answer(client);
        }
        close(client);
    }
}

/*
 * Usage: nameless COUNT PROGRAM FOLDER
 * Executes COUNT copies of a program: in turn from a memfd, from a file that is already deleted,
 * and from one that is deleted afterwards.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    int status = argc != 4 || chdir(argv[3]), program = open(argv[2], O_RDONLY);
    for (int i = 0; !status && i < atoi(argv[1]); i++) {
        char name[32];
        snprintf(name, sizeof(name), "copy%d", i);
        int fd = i % 3 ? creat(name, 0700) : memfd_create(name, 0);
        sendfile(fd, program, &(off_t){0}, 1 << 30);
        if (i % 3) {
            close(fd);
            fd = open(name, O_RDONLY);
        }
        if (i % 3 == 1)
            unlink(name);
        if (!fork())
            _exit(fexecve(fd, (char *[]){name, NULL}, environ));
        wait(&status);
        close(fd);
        unlink(name);
    }
    return status != 0;
}

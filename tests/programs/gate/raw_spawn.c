/* Runs the program that its argument names as Go does, without libc, and waits for it. */
#define _GNU_SOURCE
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "preload/wire/sys.h"

int main(int argc, char **argv)
{
    long child = SYS(clone, SIGCHLD, 0);
    if (child == 0)
        sys_exit((int)SYS(execve, argv[argc - 1], argv + argc - 1, environ));
    return waitpid((pid_t)child, NULL, 0) != child;
}

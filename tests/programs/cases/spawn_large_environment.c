// Spawns programs with 1,100 environment variables, as in a large Kubernetes namespace. What a
// tracer maps in the vfork child stays in the parent.
// expect-exit: 0
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

extern char **environ;

static long virtual_pages(void)
{
    long pages = 0;
    FILE *statm = fopen("/proc/self/statm", "r");
    if (statm == NULL || fscanf(statm, "%ld", &pages) != 1)
        exit(1);
    fclose(statm);
    return pages;
}

static void spawn(int count)
{
    char *arguments[] = {"/bin/true", NULL};
    for (pid_t child; count-- > 0;)
        if (posix_spawn(&child, arguments[0], NULL, NULL, arguments, environ) != 0 ||
            wait(NULL) != child)
            exit(1);
}

int main(void)
{
    for (int i = 0; i < 1100; i++) {
        char name[32];
        snprintf(name, sizeof name, "SERVICE_%d_PORT", i);
        setenv(name, "80", 1);
    }
    spawn(5);
    long before = virtual_pages();
    spawn(100);
    long grown = virtual_pages() - before;
    if (grown > 16) {
        printf("grew by %ld pages\n", grown);
        return 1;
    }
    puts("ok");
    return 0;
}

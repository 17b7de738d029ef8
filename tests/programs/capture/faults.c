/* Allocates steadily while something goes wrong for the tracer, then prints "ok".
 * Usage: faults MODE [ARGUMENT]. In mode "wait" it prints its pid and waits for a line of input, so
 * that the test can cause the fault. */
#define _GNU_SOURCE
#include "scenarios/scenario.h"
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static void *volatile sink;

static NOINLINE void *leak_here(void *unused)
{
    sink = malloc(1000);
    return unused;
}

/* Random sizes and order, so that the trace does not compress to nothing. */
static void churn(int count)
{
    static void *slots[4096];
    for (int i = 0; i < count; i++) {
        void **slot = &slots[rand() % 4096];
        free(*slot);
        *slot = malloc(1 + rand() % 500);
    }
}

static void leak_in_child(long child)
{
    if (child == 0) {
        leak_here(NULL);
        _exit(0);
    }
    int status;
    require(waitpid(child, &status, 0) == child && status == 0, "child");
}

static void exhaust_descriptors(int for_good)
{
    struct rlimit limit;
    pthread_t thread;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit = (struct rlimit){32, for_good ? 32 : limit.rlim_max};
    require(setrlimit(RLIMIT_NOFILE, &limit) == 0, "setrlimit");
    while (open("/dev/null", O_RDONLY) >= 0)
        continue;
    require(pthread_create(&thread, NULL, leak_here, NULL) == 0, "pthread_create");
    pthread_join(thread, NULL);
    leak_in_child(fork());
}

/* Fills all of the tracer's shared memory with one byte, or with noise. */
static void scribble(const char *pattern)
{
    char line[512];
    unsigned long start, end;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps))
        if (strstr(line, "memfd:fragtrace") && sscanf(line, "%lx-%lx", &start, &end) == 2)
            for (char *byte = (char *)start; byte < (char *)end; byte++)
                *byte = (char)(strcmp(pattern, "noise") ? strtol(pattern, NULL, 10) : rand());
    fclose(maps);
}

static void await_line(void)
{
    char byte;
    printf("%d\n", getpid());
    fflush(stdout);
    require(read(STDIN_FILENO, &byte, 1) == 1, "read");
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "", *argument = argc > 2 ? argv[2] : "";
    leak_here(NULL);
    churn(1000);
    if (strcmp(mode, "wait") == 0) {
        await_line();
    } else if (strcmp(mode, "descriptors") == 0) {
        exhaust_descriptors(strcmp(argument, "hard") == 0);
    } else if (strcmp(mode, "scribble") == 0) {
        scribble(argument);
    } else if (strcmp(mode, "undumpable") == 0) {
        require(prctl(PR_SET_DUMPABLE, 0) == 0, "prctl");
        checkpoint("undumpable");
        leak_in_child(fork());
    } else if (strcmp(mode, "system") == 0) {
        clearenv();
        require(system(argument) != -1, "system");
    } else if (strcmp(mode, "raw-fork") == 0) {
        leak_in_child(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0));
    } else if (strcmp(mode, "reap") == 0) {
        require(wait(NULL) == -1, "wait");
    } else if (strcmp(mode, "raw-exit") == 0) {
        syscall(SYS_exit_group, 0);
    } else if (strcmp(mode, "crash") == 0) {
        abort();
    }
    churn(300000);
    puts("ok");
    return 7;
}
